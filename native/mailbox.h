// The only state that two threads share, apart from one counter per socket.
#ifndef HIQUEUE_MAILBOX_H_
#define HIQUEUE_MAILBOX_H_

#include <mutex>
#include <utility>
#include <vector>

#include "handle.h"

namespace hiqueue {

// Carries items, in order, to the thread that runs a loop. An item belongs to whoever holds it.
template <typename T>
class Mailbox {
 public:
  // `on_mail` runs on `loop` after a Post, with `owner` as the handle's data.
  bool Open(uv_loop_t* loop, void* owner, uv_async_cb on_mail) {
    bell_ = MakeHandle(owner, uv_async_init, loop, on_mail);
    return bell_ != nullptr;
  }

  // Only once the sender has stopped.
  void Close() { bell_.reset(); }

  // Receiver only: whether the mailbox keeps its loop alive.
  void KeepAlive(bool keep) {
    (keep ? uv_ref : uv_unref)(reinterpret_cast<uv_handle_t*>(bell_.get()));
  }

  void Post(T item) {
    {
      const std::lock_guard<std::mutex> lock(mutex_);
      items_.push_back(std::move(item));
    }
    // Outside the lock, or the receiver would wake only to wait for it.
    uv_async_send(bell_.get());
  }

  std::vector<T> TakeAll() {
    const std::lock_guard<std::mutex> lock(mutex_);
    return std::exchange(items_, {});
  }

 private:
  std::mutex mutex_;
  std::vector<T> items_;
  Handle<uv_async_t> bell_;
};

}  // namespace hiqueue

#endif  // HIQUEUE_MAILBOX_H_
