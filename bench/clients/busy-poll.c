// The least that a lone call can cost: one command at a time, spinning on the socket for its reply.
// Usage: busy-poll PORT COUNT COMMAND, where COMMAND is already in RESP. Prints each call's
// time in microseconds, and fails on any reply but a one-line integer or a short bulk string.
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(atoi(argv[1]))};
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1, count = atoi(argv[2]);
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (connect(fd, (struct sockaddr*)&address, sizeof address)) return 1;

  double* times = calloc(count, sizeof *times);
  ssize_t length = strlen(argv[3]), got;
  char reply[256];
  for (int i = 0; i < count; i++) {
    double start = now();
    if (send(fd, argv[3], length, 0) != length) return 1;
    do got = recv(fd, reply, sizeof reply, MSG_DONTWAIT);
    while (got < 0 && errno == EAGAIN);
    times[i] = now() - start;
    if (got < 4 || reply[got - 1] != '\n' || reply[0] == '-' || reply[1] == '-') return 1;
  }
  for (int i = 0; i < count; i++) printf("%.2f\n", times[i]);
  return 0;
}
