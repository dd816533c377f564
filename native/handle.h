// Ownership of a libuv handle.
#ifndef HIQUEUE_HANDLE_H_
#define HIQUEUE_HANDLE_H_

#include <uv.h>

#include <memory>

namespace hiqueue {

// libuv uses a handle's memory until its close callback, so that callback is what frees it. No
// other callback of the handle runs after the owner lets go.
template <typename T>
struct CloseHandle {
  void operator()(T* handle) const {
    uv_close(reinterpret_cast<uv_handle_t*>(handle),
             [](uv_handle_t* closed) { delete reinterpret_cast<T*>(closed); });
  }
};

// Must be reset on the thread that runs the handle's loop.
template <typename T>
using Handle = std::unique_ptr<T, CloseHandle<T>>;

// Empty if `init`, one of the uv_*_init functions, fails.
template <typename T, typename... Args>
Handle<T> MakeHandle(void* owner, int (*init)(uv_loop_t*, T*, Args...), uv_loop_t* loop,
                     Args... args) {
  auto handle = std::make_unique<T>();
  if (init(loop, handle.get(), args...) != 0) return nullptr;
  handle->data = owner;
  return Handle<T>(handle.release());
}

}  // namespace hiqueue

#endif  // HIQUEUE_HANDLE_H_
