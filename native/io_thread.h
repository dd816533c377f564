// The worker thread: a libuv loop of our own, so that a blocked BRPOP takes nothing from Node's
// pool.
#ifndef HIQUEUE_IO_THREAD_H_
#define HIQUEUE_IO_THREAD_H_

#include <memory>
#include <unordered_map>

#include "mailbox.h"
#include "socket.h"

namespace hiqueue {

// From the JavaScript thread to the worker thread.
struct Order {
  enum Kind { kAdopt, kWrite, kResume, kGiveBack, kClose, kStop };
  Kind kind;
  WireId id = 0;
  std::unique_ptr<Socket> socket = nullptr;  // With kAdopt.
  Chunk chunk = {};                          // With kWrite.
};

// From the worker thread to the JavaScript thread.
struct Notice {
  Report report;
  std::unique_ptr<Socket> socket = nullptr;  // The answer to kGiveBack.
};

// Never calls Node-API. A socket that reports `closed` has been destroyed by then.
class IoThread final : Socket::Listener {
 public:
  // Null if the system has no thread or descriptor to spare. `notices` must outlive the thread.
  static std::unique_ptr<IoThread> Start(Mailbox<Notice>* notices);

  // Joins the thread, and closes the sockets that it held.
  ~IoThread();

  void Post(Order order) { orders_.Post(std::move(order)); }

 private:
  explicit IoThread(Mailbox<Notice>* notices) : notices_(notices) {}

  void OnReport(Report report) override;
  void Obey(Order order);

  Mailbox<Notice>* const notices_;
  Mailbox<Order> orders_;
  uv_loop_t loop_ = {};
  uv_thread_t thread_ = {};
  bool has_loop_ = false;
  bool running_ = false;
  std::unordered_map<WireId, std::unique_ptr<Socket>> sockets_;  // Worker thread only.
};

}  // namespace hiqueue

#endif  // HIQUEUE_IO_THREAD_H_
