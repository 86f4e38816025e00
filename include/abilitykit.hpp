// abilitykit for C++17: handles that close themselves, std::function callbacks, and errors as exceptions.
// SPDX-License-Identifier: Apache-2.0
//
// It covers everyday calls. For the rest, pass get() to the C functions and their status to ak::check().
// Callbacks must not throw, except as ak::Ability says: an exception cannot cross the library, so one ends the program.
#ifndef ABILITYKIT_HPP
#define ABILITYKIT_HPP

#include "abilitykit/commands.hpp"
#include "abilitykit/connections.hpp"
#include "abilitykit/handle.hpp"
#include "abilitykit/host.hpp"
#include "abilitykit/tasks.hpp"

namespace ak {

/// As ak_client_options. An empty string means the default.
struct ClientOptions {
  /// Callbacks run only inside Client::dispatch().
  bool poll = false;
  std::string act_as, home;
  int64_t call_timeout_ms = 0;
};

/// As ak_set_next_call_options(): limits this thread's next call that waits.
inline void set_next_call_options(int64_t timeout_ms, ak_abort abort = 0) {
  ak_call_options options{};
  options.struct_size = sizeof options;
  options.timeout_ms = timeout_ms;
  options.abort = abort;
  check(ak_set_next_call_options(&options));
}

/// Takes an AK_WATCH_EVENT_* and its bundle's name.
using OnChange = std::function<void(uint32_t, std::string_view)>;

/// A watch of apps, cards or skills.
class [[nodiscard]] Watcher : public Handle {
 public:
  Watcher() noexcept = default;

 private:
  friend class Client;
  using Holder = detail::CallbackHolder<OnChange>;

  Watcher(ak_app_watcher watcher, detail::Scope scope) noexcept
      : Handle(watcher, std::move(scope), [](uint64_t handle, const detail::Scope &) { ak_app_unwatch(handle); }) {}

  static ak_watch_callbacks create_callbacks(const Holder &holder) {
    auto on_event = [](void *box, uint32_t event, const char *bundle_name) noexcept {
      Holder::invoke(box, [&](OnChange &call) { detail::call_if_set(call, event, bundle_name); });
    };
    ak_watch_callbacks callbacks{};
    callbacks.struct_size = sizeof callbacks;
    callbacks.user_data = holder.user_data();
    callbacks.on_event = on_event;
    callbacks.release = Holder::release;
    return callbacks;
  }
};

/// A connection to the broker. An `_async` method never blocks; unless it throws, its `done` runs once, as a callback.
class Client : public Handle {
 public:
  explicit Client(const ClientOptions &options) : Client(open_client(options)) {}
  explicit Client(bool poll = false, const char *act_as = nullptr) : Client(ClientOptions{poll, act_as ? act_as : "", ""}) {}
  /// A bundle name would convert to `poll`. Set ClientOptions::act_as.
  template <class T>
  explicit Client(T *, const char * = nullptr) = delete;

  /// In poll mode: readable whenever dispatch() has work.
  [[nodiscard]] int fd() const {
    int32_t fd;
    return check(ak_client_fd(get(), &fd)), fd;
  }
  void dispatch(int timeout_ms = 0) const { check(ak_client_dispatch(get(), timeout_ms)); }

  /// @name Commands
  /// @{
  Result<ak_session_info> exec(const std::string &cmd, ExecOptions options = {}) const {
    detail::ExecArgument argument(options, scope_);
    auto info = query<ak_session_info>(ak_cli_exec_cmd, detail::to_c_string(cmd), argument.get());
    argument.commit();
    return info;
  }
  void exec_async(const std::string &cmd, ExecOptions options, Done<const ak_session_info *> done) const {
    auto argument = std::make_shared<detail::ExecArgument>(options, scope_);
    start_with_callbacks(argument, std::move(done), ak_cli_exec_cmd_async, detail::to_c_string(cmd), argument->get());
  }
  /// Runs a program with no shell.
  Result<ak_session_info> exec_argv(const std::vector<std::string> &argv, ExecOptions options = {}) const {
    detail::ExecArgument argument(options, scope_);
    auto info = query<ak_session_info>(ak_cli_exec_argv, detail::to_c_argv(argv).data(), argument.get());
    argument.commit();
    return info;
  }
  void exec_argv_async(const std::vector<std::string> &argv, ExecOptions options, Done<const ak_session_info *> done) const {
    auto argument = std::make_shared<detail::ExecArgument>(options, scope_);
    start_with_callbacks(argument, std::move(done), ak_cli_exec_argv_async, detail::to_c_argv(argv).data(), argument->get());
  }

  Subscription subscribe(const char *session_id, OnEvent on_event) const {
    return open<Subscription>(std::move(on_event), ak_cli_subscribe_session, session_id);
  }
  Result<ak_session_info> wait_session(const char *session_id, int timeout_ms = -1) const { return query<ak_session_info>(ak_cli_wait_session, session_id, timeout_ms); }
  void wait_session_async(const char *session_id, Done<const ak_session_info *> done, int timeout_ms = -1) const {
    start(std::move(done), ak_cli_wait_session_async, session_id, timeout_ms);
  }
  void send_message(const char *session_id, const std::string &text) const { check(ak_cli_send_message(get(), session_id, text.data(), text.size())); }
  void send_message_async(const char *session_id, const std::string &text, Done<> done) const {
    start(std::move(done), ak_cli_send_message_async, session_id, text.data(), text.size());
  }
  /// Like send_message(), for any bytes.
  void write_stdin(const char *session_id, std::string_view bytes) const {
    check(ak_cli_write_stdin(get(), session_id, reinterpret_cast<const uint8_t *>(bytes.data()), bytes.size()));
  }
  void write_stdin_async(const char *session_id, std::string_view bytes, Done<> done) const {
    start(std::move(done), ak_cli_write_stdin_async, session_id, reinterpret_cast<const uint8_t *>(bytes.data()), bytes.size());
  }
  void close_stdin(const char *session_id) const { check(ak_cli_close_stdin(get(), session_id)); }
  void close_stdin_async(const char *session_id, Done<> done) const { start(std::move(done), ak_cli_close_stdin_async, session_id); }
  void clear_session(const char *session_id) const { check(ak_cli_clear_session(get(), session_id)); }
  void clear_session_async(const char *session_id, Done<> done) const { start(std::move(done), ak_cli_clear_session_async, session_id); }
  /// @}

  /// @name Cards
  /// @{
  [[nodiscard]] Result<ak_card_list> cards() const { return query<ak_card_list>(ak_agent_get_all_agent_cards); }
  void cards_async(Done<const ak_card_list *> done) const { start(std::move(done), ak_agent_get_all_agent_cards_async); }
  void register_card(const std::string &json) const { check(ak_agent_register_agent_card(get(), detail::to_c_string(json))); }
  void register_card_async(const std::string &json, Done<> done) const { start(std::move(done), ak_agent_register_agent_card_async, detail::to_c_string(json)); }
  void update_card(const std::string &json) const { check(ak_agent_update_agent_card(get(), detail::to_c_string(json))); }
  void update_card_async(const std::string &json, Done<> done) const { start(std::move(done), ak_agent_update_agent_card_async, detail::to_c_string(json)); }
  void delete_card(const char *bundle_name, const char *agent_id) const { check(ak_agent_delete_agent_card(get(), bundle_name, agent_id)); }
  void delete_card_async(const char *bundle_name, const char *agent_id, Done<> done) const {
    start(std::move(done), ak_agent_delete_agent_card_async, bundle_name, agent_id);
  }
  /// @}

  /// @name Agents and services
  /// @{
  Proxy connect(const char *bundle_name, const char *ability_name, const char *agent_id, AgentCallbacks callbacks) const {
    ak_want want = create_want(bundle_name, ability_name);
    return open<Proxy>(std::move(callbacks), ak_agent_connect_agent_extension_ability, &want, agent_id);
  }
  void connect_async(const char *bundle_name, const char *ability_name, const char *agent_id, AgentCallbacks callbacks, Done<Proxy> done) const {
    ak_want want = create_want(bundle_name, ability_name);
    open_async(std::move(callbacks), std::move(done), ak_agent_connect_agent_extension_ability_async, &want, agent_id);
  }
  /// Sends an A2A message. A task that has failed is returned too: check its `state`.
  Result<ak_task> send_agent_message(const char *bundle_name, const char *ability_name, const char *agent_id, const std::string &text,
                                     MessageOptions options = {}) const {
    ak_want want = create_want(bundle_name, ability_name);
    detail::MessageArgument argument(text, options, scope_);
    auto task = query<ak_task>(ak_agent_send_agent_message, &want, agent_id, argument.get_text(), argument.get());
    argument.commit();
    return task;
  }
  void send_agent_message_async(const char *bundle_name, const char *ability_name, const char *agent_id, const std::string &text,
                                MessageOptions options, Done<const ak_task *> done) const {
    ak_want want = create_want(bundle_name, ability_name);
    auto argument = std::make_shared<detail::MessageArgument>(text, options, scope_);
    start_with_callbacks(argument, std::move(done), ak_agent_send_agent_message_async, &want, agent_id, argument->get_text(), argument->get());
  }
  Service connect_service(const char *bundle_name, const char *ability_name, ServiceCallbacks callbacks = {}) const {
    ak_want want = create_want(bundle_name, ability_name);
    return open<Service>(std::move(callbacks), ak_agent_connect_service_extension_ability, &want);
  }
  void connect_service_async(const char *bundle_name, const char *ability_name, ServiceCallbacks callbacks, Done<Service> done) const {
    ak_want want = create_want(bundle_name, ability_name);
    open_async(std::move(callbacks), std::move(done), ak_agent_connect_service_extension_ability_async, &want);
  }

  /// As ak_host_serve().
  Host serve(const Ability &ability) const {
    detail::Scope scope = scope_.create_child();
    detail::AbilityArgument argument(ability, scope.guard);
    check(ak_host_serve(get(), argument.get()));
    return argument.commit(), Host(scope);
  }
  void serve_async(const Ability &ability, Done<Host> done) const {
    detail::Scope scope = scope_.create_child();
    auto argument = std::make_shared<detail::AbilityArgument>(ability, scope.guard);
    Done<> create_host = [scope, done = std::move(done)](const Error *error) { detail::call_if_set(done, error, error ? Host() : Host(scope)); };
    start_with_callbacks(argument, std::move(create_host), ak_host_serve_async, argument->get());
  }
  /// @}

  /// @name Skills
  /// @{
  [[nodiscard]] Result<ak_skill_match_list> match_skills(const std::string &text, uint32_t limit = 5) const {
    return query<ak_skill_match_list>(ak_skill_match, detail::to_c_string(text), limit);
  }
  void match_skills_async(const std::string &text, Done<const ak_skill_match_list *> done, uint32_t limit = 5) const {
    start(std::move(done), ak_skill_match_async, detail::to_c_string(text), limit);
  }
  Result<ak_skill_result> execute_skill(const char *skill_name, const char *function_name, const std::string &args_json = "{}") const {
    ak_skill_call call = create_skill_call(skill_name, function_name, args_json);
    return query<ak_skill_result>(ak_skill_execute, &call);
  }
  void execute_skill_async(const char *skill_name, const char *function_name, const std::string &args_json, Done<const ak_skill_result *> done) const {
    ak_skill_call call = create_skill_call(skill_name, function_name, args_json);
    start(std::move(done), ak_skill_execute_async, &call);
  }
  /// @}

  /// @name Apps
  /// The methods set the `struct_size` of their arguments.
  /// @{
  Result<ak_install_report> install(const std::string &directory, ak_install_options options = {}) const {
    return query<ak_install_report>(ak_app_install, detail::to_c_string(directory), set_size(options));
  }
  void install_async(const std::string &directory, ak_install_options options, Done<const ak_install_report *> done) const {
    start(std::move(done), ak_app_install_async, detail::to_c_string(directory), set_size(options));
  }
  void uninstall(const char *bundle_name, uint32_t clone_index = 0) const { check(ak_app_uninstall(get(), bundle_name, clone_index)); }
  void uninstall_async(const char *bundle_name, Done<> done, uint32_t clone_index = 0) const {
    start(std::move(done), ak_app_uninstall_async, bundle_name, clone_index);
  }
  [[nodiscard]] Result<ak_app_list> list_apps() const { return query<ak_app_list>(ak_app_get_all_apps); }
  void list_apps_async(Done<const ak_app_list *> done) const { start(std::move(done), ak_app_get_all_apps_async); }
  void grant(ak_grant right) const { check(ak_app_grant(get(), set_size(right))); }
  void grant_async(ak_grant right, Done<> done) const { start(std::move(done), ak_app_grant_async, set_size(right)); }
  void revoke(ak_grant right) const { check(ak_app_revoke(get(), set_size(right))); }
  void revoke_async(ak_grant right, Done<> done) const { start(std::move(done), ak_app_revoke_async, set_size(right)); }
  /// `topics` combines AK_WATCH_APPS, AK_WATCH_CARDS and AK_WATCH_SKILLS.
  Watcher watch(uint32_t topics, OnChange on_change) const { return open<Watcher>(std::move(on_change), ak_app_watch, topics); }
  void watch_async(uint32_t topics, OnChange on_change, Done<Watcher> done) const {
    open_async(std::move(on_change), std::move(done), ak_app_watch_async, topics);
  }
  /// @}

 private:
  explicit Client(const detail::Scope &scope) : Handle(scope.client, scope, [](uint64_t client, const detail::Scope &) { ak_client_close(client); }) {}

  static detail::Scope open_client(const ClientOptions &client_options) {
    ak_client_options options{};
    options.call_timeout_ms = client_options.call_timeout_ms;
    options.poll = client_options.poll;
    options.act_as = detail::to_optional_c_string(client_options.act_as);
    options.home = detail::to_optional_c_string(client_options.home);
    detail::Scope scope{0, options.poll, std::make_shared<detail::ListenerGuard>()};
    return check(ak_client_open(set_size(options), &scope.client)), scope;
  }

  template <class T>
  static const T *set_size(T &value) {
    return value.struct_size = sizeof value, &value;
  }

  static ak_want create_want(const char *bundle_name, const char *ability_name) {
    ak_want want{};
    want.bundle_name = bundle_name;
    want.ability_name = ability_name;
    return *set_size(want);
  }

  static ak_skill_call create_skill_call(const char *skill_name, const char *function_name, const std::string &args_json) {
    ak_skill_call call{};
    call.skill_name = skill_name;
    call.function_name = function_name;
    call.args_json = detail::to_c_string(args_json);
    return *set_size(call);
  }

  /// Calls a blocking function whose last parameter is a `T **`.
  template <class T, class Function, class... Arguments>
  Result<T> query(Function function, Arguments... arguments) const {
    return detail::call_for_result<T>([&](T **out) { return function(get(), arguments..., out); });
  }

  template <class... Values, class Function, class... Arguments>
  void start(Done<Values...> done, Function function, Arguments... arguments) const {
    detail::start_async(detail::bind_to_scope(scope_, std::move(done)), [&](auto... tail) { return function(get(), arguments..., tail...); });
  }

  /// The library owns the callbacks in `holder` once the call has succeeded, even if this client is destroyed by then.
  template <class Holder, class... Values, class Function, class... Arguments>
  void start_with_callbacks(std::shared_ptr<Holder> holder, Done<Values...> done, Function function, Arguments... arguments) const {
    Done<Values...> commit = [holder, done = detail::bind_to_scope(scope_, std::move(done))](const Error *error, Values... values) {
      if (!error) holder->commit();
      done(error, values...);
    };
    detail::start_async(std::move(commit), [&](auto... tail) { return function(get(), arguments..., tail...); });
  }

  /// Calls a blocking function whose last parameters are the callbacks and the handle of a `T`.
  template <class T, class Callbacks, class Function, class... Arguments>
  T open(Callbacks callbacks, Function function, Arguments... arguments) const {
    detail::Scope scope = scope_.create_child();
    typename T::Holder holder(std::move(callbacks), scope.guard);
    auto c_callbacks = T::create_callbacks(holder);
    uint64_t handle;
    check(function(get(), arguments..., &c_callbacks, &handle));
    return holder.commit(), T(handle, scope);
  }

  template <class T, class Callbacks, class Function, class... Arguments>
  void open_async(Callbacks callbacks, Done<T> done, Function function, Arguments... arguments) const {
    detail::Scope scope = scope_.create_child();
    auto holder = std::make_shared<typename T::Holder>(std::move(callbacks), scope.guard);
    auto c_callbacks = T::create_callbacks(*holder);
    Done<uint64_t> create_handle = [scope, done = std::move(done)](const Error *error, uint64_t handle) {
      detail::call_if_set(done, error, error ? T() : T(handle, scope));
    };
    start_with_callbacks(holder, std::move(create_handle), function, arguments..., &c_callbacks);
  }
};

}  // namespace ak

#endif
