#include "presenter.h"

#include <algorithm>

namespace hiqueue {
namespace {

// Batches up to these sizes reach JavaScript in reused memory.
constexpr size_t kTapeLength = 16 * 1024 * kEntry;
constexpr size_t kBytesLength = 1024 * 1024 + 2 * kBlobBytes;

// The Buffer takes over the blob's memory, or copies it where the runtime forbids that.
napi_status MakeBuffer(napi_env env, Blob* blob, napi_value* buffer) {
  const auto free = [](napi_env, void* data, void*) { Free()(static_cast<char*>(data)); };
  char* data = blob->data.release();
  const napi_status status =
      napi_create_external_buffer(env, blob->size, data, free, nullptr, buffer);
  // Node has the memory unless it turned the call down at the door.
  if (status == napi_ok || status == napi_generic_failure) return status;
  blob->data.reset(data);
  return napi_create_buffer_copy(env, blob->size, data, nullptr, buffer);
}

}  // namespace

bool Presenter::Allocate() {
  View tape, bytes;
  if (!MakeTape(kTapeLength, &tape) || !MakeBytes(kBytesLength, &bytes)) return false;
  tape_ = Napi::Persistent(Napi::Value(env_, tape.value));
  bytes_ = Napi::Persistent(Napi::Value(env_, bytes.value));
  tape_data_ = tape.data;
  bytes_data_ = bytes.data;
  return true;
}

bool Presenter::MakeTape(size_t length, View* view) {
  napi_value memory;
  return napi_create_arraybuffer(env_, length * sizeof(int32_t), &view->data, &memory) == napi_ok &&
         napi_create_typedarray(env_, napi_int32_array, length, memory, 0, &view->value) == napi_ok;
}

bool Presenter::MakeBytes(size_t size, View* view) {
  return napi_create_buffer(env_, size, &view->data, &view->value) == napi_ok;
}

bool Presenter::MakeBlobs(std::vector<Blob>* blobs, napi_value* array) {
  if (blobs->empty()) return napi_get_undefined(env_, array) == napi_ok;
  if (napi_create_array(env_, array) != napi_ok) return false;
  uint32_t index = 0;
  for (Blob& blob : *blobs) {
    napi_value buffer;
    if (MakeBuffer(env_, &blob, &buffer) != napi_ok ||
        napi_set_element(env_, *array, index++, buffer) != napi_ok) {
      return false;
    }
  }
  return true;
}

bool Presenter::Present(Batch* batch, Arguments* arguments) {
  const size_t length = batch->tape.size();
  const size_t size = batch->bytes.size();
  View tape{tape_.Value(), tape_data_}, bytes{bytes_.Value(), bytes_data_};
  napi_value blobs;
  if ((length > kTapeLength && !MakeTape(length, &tape)) ||
      (size > kBytesLength && !MakeBytes(size, &bytes)) || !MakeBlobs(&batch->blobs, &blobs)) {
    return false;
  }
  std::copy_n(batch->tape.data(), length, static_cast<int32_t*>(tape.data));
  std::copy_n(batch->bytes.data(), size, static_cast<char*>(bytes.data));
  *arguments = {Napi::Number::New(env_, kReplies),
                tape.value,
                Napi::Number::New(env_, static_cast<double>(length)),
                bytes.value,
                Napi::Number::New(env_, static_cast<double>(size)),
                blobs};
  return true;
}

}  // namespace hiqueue
