// The options of A2A messages. Include <abilitykit.hpp> instead.
// SPDX-License-Identifier: Apache-2.0
#ifndef ABILITYKIT_TASKS_HPP
#define ABILITYKIT_TASKS_HPP

#include <optional>

#include "handle.hpp"

namespace ak {

using OnUpdate = std::function<void(const ak_task_update &)>;

/// As ak_message_options. An empty string means none.
struct MessageOptions {
  std::string task_id, context_id;
  /// An A2A message, in place of the text, which must then be empty.
  std::string message_json;
  int64_t timeout = 0;
  ak_abort abort = 0;
  OnUpdate on_update;
};

namespace detail {

/// A message as the C functions take it. It takes `on_update`, and points into the other arguments.
class MessageArgument {
 public:
  MessageArgument(const std::string &text, MessageOptions &options, const Scope &scope)
      : text_(options.message_json.empty() ? to_c_string(text) : to_optional_c_string(text)) {
    value_.struct_size = sizeof value_;
    value_.task_id = to_optional_c_string(options.task_id);
    value_.context_id = to_optional_c_string(options.context_id);
    value_.message_json = to_optional_c_string(options.message_json);
    value_.timeout = options.timeout;
    value_.abort = options.abort;
    if (!options.on_update) return;
    value_.user_data = holder_.emplace(std::exchange(options.on_update, nullptr), scope.guard).user_data();
    value_.on_update = [](void *box, const ak_task_update *update) noexcept {
      Holder::invoke(box, [&](OnUpdate &call) { call(*update); });
    };
    value_.release = Holder::release;
  }
  const char *get_text() const noexcept { return text_; }
  const ak_message_options *get() const noexcept { return &value_; }
  void commit() {
    if (holder_) holder_->commit();
  }

 private:
  using Holder = CallbackHolder<OnUpdate>;
  const char *text_;
  std::optional<Holder> holder_;
  ak_message_options value_{};
};

}  // namespace detail
}  // namespace ak

#endif
