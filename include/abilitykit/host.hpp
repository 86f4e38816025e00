// Hosting agents and services. Include <abilitykit.hpp> instead.
// SPDX-License-Identifier: Apache-2.0
#ifndef ABILITYKIT_HOST_HPP
#define ABILITYKIT_HOST_HPP

#include <any>

#include "connections.hpp"

namespace ak {

/// A host's side of a connection. It does not own the connection, and may be copied and kept.
class HostConnection {
 public:
  explicit HostConnection(ak_proxy proxy) noexcept : proxy_(proxy) {}
  [[nodiscard]] ak_proxy get() const noexcept { return proxy_; }
  void send(std::string_view data) const { check(ak_proxy_send_data(proxy_, detail::get_data(data), data.size())); }
  void authorize(std::string_view data) const { check(ak_proxy_authorize(proxy_, detail::get_data(data), data.size())); }
  /// As ak_host_close_connection(). It does nothing if the connection is closed already.
  void close(const std::string &reason = "") const noexcept { ak_host_close_connection(proxy_, reason.c_str()); }
  [[nodiscard]] Result<ak_caller> get_caller() const {
    return detail::call_for_result<ak_caller>([&](auto out) { return ak_host_get_caller(proxy_, out); });
  }

  /// Creates the connection's data, which is destroyed after it has closed.
  template <class T, class... Arguments>
  T &emplace_data(Arguments &&...arguments) const {
    auto value = std::make_shared<T>(std::forward<Arguments>(arguments)...);
    auto box = std::make_unique<std::any>(value);
    check(ak_host_set_connection_data(proxy_, box.get(), [](void *data) noexcept { delete static_cast<std::any *>(data); }));
    return (void)box.release(), *value;
  }
  /// Null unless emplace_data() has created a `T`.
  template <class T>
  [[nodiscard]] T *get_data() const noexcept {
    auto *value = std::any_cast<std::shared_ptr<T>>(static_cast<std::any *>(ak_host_get_connection_data(proxy_)));
    return value ? value->get() : nullptr;
  }

 private:
  ak_proxy proxy_;
};

/// A request to a service. Copy it to answer later, from any thread.
class Request {
 public:
  explicit Request(const ak_request &request) noexcept : connection_(request.proxy), id_(request.id), code_(request.code) {}
  [[nodiscard]] uint32_t code() const noexcept { return code_; }
  [[nodiscard]] HostConnection connection() const noexcept { return connection_; }
  /// False if the reply was not sent, as when the caller has disconnected.
  bool reply(const Sequence &values) const noexcept { return ak_host_reply(connection_.get(), id_, values.get()) == AK_OK; }
  /// The caller gets AK_ERR_INTERNAL with `cause`.
  bool fail(const std::string &cause) const noexcept {
    return ak_host_fail_request(connection_.get(), id_, cause.c_str()) == AK_OK || ak_host_fail_request(connection_.get(), id_, "") == AK_OK;
  }

 private:
  HostConnection connection_;
  uint64_t id_;
  uint32_t code_;
};

/// As ak_ability. Each callback is optional. So that no caller can end the process, a `std::exception` from
/// `on_request` fails the request, and one from `on_connect`, `on_data` or `on_auth` closes the connection.
struct Ability {
  /// The app to serve as a daemon, if the broker did not start this process.
  std::string bundle_name;
  /// The abilities that a daemon serves; empty for all.
  std::vector<std::string> ability_names;
  std::string descriptor;
  std::function<void(ak_context)> on_create, on_destroy;
  /// For each connection of an agent.
  std::function<void(HostConnection, const ak_want_info &)> on_connect;
  std::function<void(HostConnection)> on_disconnect;
  std::function<void(HostConnection, std::string_view)> on_data, on_auth;
  std::function<void(ak_context, std::string_view agent_id)> on_agent_invoked;
  /// The reader is valid until it returns.
  std::function<void(Request, SequenceReader)> on_request;
  /// The last callback. It gets why the broker has detached a daemon, or null.
  OnClose on_exit;
};

namespace detail {

/// An Ability as the C functions take it.
class AbilityArgument {
 public:
  AbilityArgument(const Ability &ability, std::shared_ptr<ListenerGuard> guard) : holder_(ability, std::move(guard)) {
    for (const auto &name : ability.ability_names) names_.push_back(to_c_string(name));
    value_.struct_size = sizeof value_;
    value_.user_data = holder_.user_data();
    value_.release = Holder::release;
    value_.bundle_name = to_optional_c_string(ability.bundle_name);
    value_.ability_names = names_.data();
    value_.ability_count = names_.size();
    value_.descriptor = to_c_string(ability.descriptor);
    set_lifecycle_callbacks();
    set_connection_callbacks();
  }
  const ak_ability *get() const noexcept { return &value_; }
  void commit() { holder_.commit(); }

 private:
  using Holder = CallbackHolder<Ability>;

  template <class Member, class... Arguments>
  static void invoke(void *box, Member member, const Arguments &...arguments) {
    Holder::invoke(box, [&](Ability &ability) { call_if_set(ability.*member, arguments...); });
  }

  template <class Member, class Argument>
  static void invoke_or_close(void *box, Member member, ak_proxy proxy, const Argument &argument) noexcept {
    try {
      invoke(box, member, HostConnection(proxy), argument);
    } catch (const std::exception &error) {
      HostConnection(proxy).close(error.what());
    }
  }

  static void report_exit(void *box, ak_status status, const char *cause) noexcept {
    if (Holder::get_guard(box).has_ended.exchange(true)) return;
    Holder::invoke(box, [&](Ability &ability) { call_with_status(ability.on_exit, status, cause); });
  }

  void set_lifecycle_callbacks() {
    value_.on_create = [](void *box, ak_context context, const ak_want_info *) noexcept { invoke(box, &Ability::on_create, context); };
    value_.on_destroy = [](void *box, ak_context context) noexcept { invoke(box, &Ability::on_destroy, context); };
    value_.on_agent_invoked = [](void *box, ak_context context, const char *id) noexcept { invoke(box, &Ability::on_agent_invoked, context, id); };
    value_.on_detached = report_exit;
    value_.on_exit = [](void *box) noexcept { report_exit(box, AK_OK, ""); };
  }

  void set_connection_callbacks() {
    value_.on_connect = [](void *box, ak_context, const ak_want_info *want, ak_proxy proxy) noexcept {
      if (proxy != 0) invoke_or_close(box, &Ability::on_connect, proxy, *want);
    };
    value_.on_disconnect = [](void *box, ak_context, const ak_want_info *, ak_proxy proxy) noexcept {
      if (proxy != 0) invoke(box, &Ability::on_disconnect, HostConnection(proxy));
    };
    value_.on_data = [](void *box, ak_proxy proxy, const char *data, size_t len) noexcept {
      invoke_or_close(box, &Ability::on_data, proxy, std::string_view(data, len));
    };
    value_.on_auth = [](void *box, ak_proxy proxy, const char *data, size_t len) noexcept {
      invoke_or_close(box, &Ability::on_auth, proxy, std::string_view(data, len));
    };
    value_.on_call = [](void *box, const ak_request *request) noexcept {
      Holder::invoke(box, [&](Ability &ability) {
        if (!ability.on_request) return (void)Request(*request).fail("the service has no on_request");
        try {
          ability.on_request(Request(*request), SequenceReader(request->data));
        } catch (const std::exception &error) {
          Request(*request).fail(error.what());
        }
      });
    };
  }

  Holder holder_;
  std::vector<const char *> names_;
  ak_ability value_{};
};

}  // namespace detail

/// Serves on this thread until `on_exit`, as ak_host_run() does.
inline void run_host(const Ability &ability) {
  detail::AbilityArgument argument(ability, std::make_shared<detail::ListenerGuard>());
  check(ak_host_run(argument.get()));
}

/// A client's serving. A daemon stops serving at the destructor, which in poll mode only starts that.
class [[nodiscard]] Host : public Handle {
 public:
  Host() noexcept = default;
  void detach() { check(ak_host_detach(scope_.client)), release_handle(); }
  void detach_async(Done<> done) {
    detail::start_async(detail::bind_to_scope(scope_, std::move(done)), [&](auto... tail) { return ak_host_detach_async(scope_.client, tail...); });
    release_handle();
  }

 private:
  friend class Client;

  explicit Host(const detail::Scope &scope) noexcept : Handle(scope.client, scope, close) {}

  static void close(uint64_t client, const detail::Scope &scope) {
    // The client may be serving again, for another Host.
    if (scope.guard->has_ended) return;
    if (scope.is_polled) ak_host_detach_async(client, detail::ignore_completion, nullptr);
    else ak_host_detach(client);
  }
};

}  // namespace ak

#endif
