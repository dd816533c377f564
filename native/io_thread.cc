#include "io_thread.h"

#include <utility>

namespace hiqueue {

std::unique_ptr<IoThread> IoThread::Start(Mailbox<Notice>* notices) {
  std::unique_ptr<IoThread> self(new IoThread(notices));
  const auto on_orders = [](uv_async_t* bell) {
    auto* thread = static_cast<IoThread*>(bell->data);
    for (Order& order : thread->orders_.TakeAll()) thread->Obey(std::move(order));
  };
  const auto run = [](void* loop) { uv_run(static_cast<uv_loop_t*>(loop), UV_RUN_DEFAULT); };
  self->has_loop_ = uv_loop_init(&self->loop_) == 0;
  self->running_ = self->has_loop_ && self->orders_.Open(&self->loop_, self.get(), on_orders) &&
                   uv_thread_create(&self->thread_, run, &self->loop_) == 0;
  return self->running_ ? std::move(self) : nullptr;
}

IoThread::~IoThread() {
  if (running_) {
    Post({Order::kStop});
    uv_thread_join(&thread_);
  }
  if (!has_loop_) return;
  // The loop is this thread's now. It runs once more, to free the handles.
  sockets_.clear();
  orders_.Close();
  uv_run(&loop_, UV_RUN_DEFAULT);
  uv_loop_close(&loop_);
}

void IoThread::Obey(Order order) {
  if (order.kind == Order::kStop) return uv_stop(&loop_);
  if (order.kind == Order::kAdopt) {
    if (order.socket->Attach(&loop_, this)) {
      sockets_[order.id] = std::move(order.socket);
    } else {
      order.socket.reset();
      OnReport(CannotPoll(order.id));
    }
    return;
  }
  const auto found = sockets_.find(order.id);
  if (found == sockets_.end()) return;  // It closed while the order was on its way.
  Socket& socket = *found->second;
  if (order.kind == Order::kWrite) {
    socket.Write(std::move(order.chunk));
  } else if (order.kind == Order::kResume) {
    socket.Resume();
  } else if (order.kind == Order::kClose) {
    OnReport(Closed(order.id, ""));
  } else {
    socket.Detach();
    Notice notice{{}, std::move(found->second)};
    notice.report.id = order.id;
    sockets_.erase(found);
    notices_->Post(std::move(notice));
  }
}

void IoThread::OnReport(Report report) {
  if (report.closed) sockets_.erase(report.id);
  notices_->Post({std::move(report)});
}

}  // namespace hiqueue
