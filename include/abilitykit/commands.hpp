// The options and the events of commands. Include <abilitykit.hpp> instead.
// SPDX-License-Identifier: Apache-2.0
#ifndef ABILITYKIT_COMMANDS_HPP
#define ABILITYKIT_COMMANDS_HPP

#include <array>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "handle.hpp"

namespace ak {

/// Takes an AK_EVENT_* and its text.
using OnEvent = std::function<void(uint32_t, std::string_view)>;

/// As ak_exec_options.
struct ExecOptions {
  std::string work_dir, policy;
  std::map<std::string, std::string> env;
  int64_t timeout = 0, yield_ms = 0;
  bool background = false, pty = false;
  OnEvent on_event;
  bool raw_output = false, track_changes = false;
  /// The command's whole stdin, of any bytes.
  std::optional<std::string> input;
  /// Descriptors for stdin, stdout and stderr, which are duplicated; -1 leaves a stream as it is.
  std::array<int32_t, 3> stdio{-1, -1, -1};
};

namespace detail {
class ExecArgument;
}

/// One listener of a session.
class [[nodiscard]] Subscription : public Handle {
 public:
  Subscription() noexcept = default;

 private:
  friend class Client;
  friend class detail::ExecArgument;
  using Holder = detail::CallbackHolder<OnEvent>;

  Subscription(ak_subscription subscription, detail::Scope scope) noexcept
      : Handle(subscription, std::move(scope), [](uint64_t handle, const detail::Scope &) { ak_cli_unsubscribe_session(handle); }) {}

  static ak_session_callbacks create_callbacks(const Holder &holder) {
    ak_session_callbacks callbacks{};
    callbacks.struct_size = sizeof callbacks;
    callbacks.user_data = holder.user_data();
    callbacks.on_event = [](void *box, uint32_t event, const char *data, size_t len) noexcept {
      Holder::invoke(box, [&](OnEvent &call) { detail::call_if_set(call, event, std::string_view(data, len)); });
    };
    callbacks.release = Holder::release;
    return callbacks;
  }
};

namespace detail {

/// The null-terminated array that points into `argv`.
inline std::vector<const char *> to_c_argv(const std::vector<std::string> &argv) {
  std::vector<const char *> pointers;
  for (const auto &argument : argv) pointers.push_back(to_c_string(argument));
  pointers.push_back(nullptr);
  return pointers;
}

/// ExecOptions as the C functions take them. It takes `on_event`, and points into the other fields.
class ExecArgument {
 public:
  ExecArgument(ExecOptions &options, const Scope &scope) {
    for (const auto &[name, value] : options.env) env_.push_back({to_c_string(name), to_c_string(value)});
    if (options.on_event) callbacks_ = Subscription::create_callbacks(holder_.emplace(std::exchange(options.on_event, nullptr), scope.guard));
    value_.struct_size = sizeof value_;
    value_.work_dir = to_c_string(options.work_dir);
    value_.policy = to_c_string(options.policy);
    value_.env = env_.data();
    value_.env_count = env_.size();
    value_.timeout = options.timeout;
    value_.yield_ms = options.yield_ms;
    value_.background = options.background;
    value_.pty = options.pty;
    value_.raw_output = options.raw_output;
    value_.track_changes = options.track_changes;
    value_.input = options.input ? reinterpret_cast<const uint8_t *>(options.input->data()) : nullptr;
    value_.input_len = options.input ? options.input->size() : 0;
    value_.stdio = options.stdio.data();
    value_.callbacks = holder_ ? &callbacks_ : nullptr;
  }
  const ak_exec_options *get() const noexcept { return &value_; }
  void commit() {
    if (holder_) holder_->commit();
  }

 private:
  std::optional<Subscription::Holder> holder_;
  std::vector<ak_env_var> env_;
  ak_session_callbacks callbacks_{};
  ak_exec_options value_{};
};

}  // namespace detail
}  // namespace ak

#endif
