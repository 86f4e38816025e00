// Errors, results, handles and the ownership of callbacks. Include <abilitykit.hpp> instead.
// SPDX-License-Identifier: Apache-2.0
#ifndef ABILITYKIT_HANDLE_HPP
#define ABILITYKIT_HANDLE_HPP

#include <abilitykit.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <utility>

namespace ak {

/// A failed call. what() is the code's fixed text, followed by the cause.
class Error : public std::runtime_error {
 public:
  Error(ak_status code, const char *detail) : runtime_error(std::string(ak_error_message(code)) + " " + detail), code_(code) {}
  [[nodiscard]] ak_status code() const noexcept { return code_; }

 private:
  ak_status code_;
};

/// Throws the error of a C function's `status`.
inline void check(ak_status status) {
  if (status != AK_OK) throw Error(status, ak_last_error_detail());
}

struct Free {
  void operator()(void *result) const noexcept { ak_free(result); }
};

/// Owns a result of the library.
template <class T>
using Result = std::unique_ptr<T, Free>;

/// The completion of an `_async` call. The error is null on success. Pointers are valid until it returns.
template <class... Values>
using Done = std::function<void(const Error *, Values...)>;

/// Receives why a connection closed: null after the caller's own disconnect.
using OnClose = std::function<void(const Error *)>;

namespace detail {

/// Shared by a handle and its callbacks, which may still be queued when the handle is destroyed.
class ListenerGuard {
 public:
  template <class Call>
  void invoke_if_open(Call call) {
    std::lock_guard lock(mutex_);
    if (!closed_) call();
  }
  void close() {
    std::lock_guard lock(mutex_);
    closed_ = true;
  }

  /// The library has ended the object, so its handle has nothing to close.
  std::atomic<bool> has_ended{false};

 private:
  std::recursive_mutex mutex_;  // A callback may destroy its own handle.
  bool closed_ = false;
};

/// The client that a handle belongs to, and the handle's guard.
struct Scope {
  ak_client client = 0;
  bool is_polled = false;
  std::shared_ptr<ListenerGuard> guard;

  Scope create_child() const { return {client, is_polled, std::make_shared<ListenerGuard>()}; }
};

/// A heap-allocated callback. Ownership passes to the library if the call succeeds or the callback has run.
template <class T>
class CallbackHolder {
 public:
  CallbackHolder(T value, std::shared_ptr<ListenerGuard> guard)
      : box_(new Box{std::move(value), std::move(guard), std::make_shared<std::atomic<bool>>(false)}), is_transferred_(box_->is_transferred) {}
  CallbackHolder(const CallbackHolder &) = delete;
  ~CallbackHolder() {
    if (!*is_transferred_) delete box_;
  }
  void *user_data() const { return box_; }
  /// Call it when the library's call has succeeded.
  void commit() { *is_transferred_ = true; }

  template <class Call>
  static void invoke(void *user_data, Call call) {
    Box &box = *static_cast<Box *>(user_data);
    *box.is_transferred = true;
    box.guard->invoke_if_open([&] { call(box.value); });
  }
  static ListenerGuard &get_guard(void *box) { return *static_cast<Box *>(box)->guard; }
  static void release(void *box) { delete static_cast<Box *>(box); }

 private:
  struct Box {
    T value;
    std::shared_ptr<ListenerGuard> guard;
    std::shared_ptr<std::atomic<bool>> is_transferred;
  } *box_;
  std::shared_ptr<std::atomic<bool>> is_transferred_;
};

template <class Function, class... Arguments>
void call_if_set(const Function &function, Arguments &&...arguments) {
  if (function) function(std::forward<Arguments>(arguments)...);
}

template <class Function, class... Values>
void call_with_status(const Function &function, ak_status status, const char *detail, Values... values) {
  if (status == AK_OK) return call_if_set(function, nullptr, values...);
  Error error(status, detail);
  call_if_set(function, &error, values...);
}

template <class T, class Call>
Result<T> call_for_result(Call call) {
  T *result = nullptr;
  check(call(&result));
  return Result<T>(result);
}

/// `start` gets the `done` and the `user_data` for an asynchronous C function.
template <class... Values, class Start>
void start_async(Done<Values...> done, Start start) {
  auto box = std::make_unique<Done<Values...>>(std::move(done));
  auto complete = [](void *user_data, ak_status status, const char *detail, Values... values) noexcept {
    std::unique_ptr<Done<Values...>> owned(static_cast<Done<Values...> *>(user_data));
    call_with_status(*owned, status, detail, values...);
  };
  check(start(+complete, box.get()));
  (void)box.release();
}

/// Makes `done` do nothing once the handle of `scope` is destroyed.
template <class... Values>
Done<Values...> bind_to_scope(const Scope &scope, Done<Values...> done) {
  return [guard = scope.guard, done = std::move(done)](const Error *error, Values... values) {
    guard->invoke_if_open([&] { call_if_set(done, error, std::move(values)...); });
  };
}

inline void ignore_completion(void *, ak_status, const char *) noexcept {}

/// The C API would truncate `text` at a NUL, and so run part of a command.
inline const char *to_c_string(const std::string &text) {
  if (text.find('\0') != std::string::npos) throw Error(AK_ERR_INVALID_PARAMETER, "a string argument contains a NUL character");
  return text.c_str();
}

inline const char *to_optional_c_string(const std::string &text) { return text.empty() ? nullptr : to_c_string(text); }

}  // namespace detail

/// Owns a handle, and closes it. No callback starts after the destructor, so in poll mode or inside a callback,
/// queued callbacks are dropped. In poll mode the destructor waits for no other process.
class Handle {
 public:
  Handle() noexcept = default;
  Handle(Handle &&other) noexcept { swap(other); }
  Handle &operator=(Handle other) noexcept { return swap(other), *this; }
  ~Handle() {
    if (handle_ != 0) close_(handle_, scope_);
    if (scope_.guard) scope_.guard->close();
  }
  /// The handle for the C functions.
  [[nodiscard]] uint64_t get() const noexcept { return handle_; }

 protected:
  using Close = void (*)(uint64_t, const detail::Scope &);
  Handle(uint64_t handle, detail::Scope scope, Close close) noexcept : scope_(std::move(scope)), handle_(handle), close_(close) {}
  uint64_t release_handle() noexcept { return std::exchange(handle_, 0); }

  detail::Scope scope_;

 private:
  void swap(Handle &other) noexcept { std::swap(scope_, other.scope_), std::swap(handle_, other.handle_), std::swap(close_, other.close_); }

  uint64_t handle_ = 0;
  Close close_ = nullptr;
};

}  // namespace ak

#endif
