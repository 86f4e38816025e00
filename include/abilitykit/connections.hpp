// A caller's connections to agents and services. Include <abilitykit.hpp> instead.
// SPDX-License-Identifier: Apache-2.0
#ifndef ABILITYKIT_CONNECTIONS_HPP
#define ABILITYKIT_CONNECTIONS_HPP

#include <string_view>
#include <vector>

#include "handle.hpp"

namespace ak {

namespace detail {
inline const char *get_data(std::string_view data) { return data.empty() ? "" : data.data(); }
}  // namespace detail

/// The callbacks of a connection with an agent. Each is optional.
struct AgentCallbacks {
  std::function<void(std::string_view)> on_data, on_auth;
  std::function<void()> on_disconnect;
  /// Runs directly before `on_disconnect`.
  OnClose on_close;
};

/// A connection with an agent. In poll mode the destructor only starts the disconnect.
class [[nodiscard]] Proxy : public Handle {
 public:
  Proxy() noexcept = default;
  void send(std::string_view data) const { check(ak_proxy_send_data(get(), detail::get_data(data), data.size())); }
  void authorize(std::string_view data) const { check(ak_proxy_authorize(get(), detail::get_data(data), data.size())); }
  void drain(int timeout_ms = -1) const { check(ak_proxy_drain(get(), timeout_ms)); }
  void drain_async(Done<> done, int timeout_ms = -1) const {
    detail::start_async(detail::bind_to_scope(scope_, std::move(done)), [&](auto... tail) { return ak_proxy_drain_async(get(), timeout_ms, tail...); });
  }
  /// Throws AK_ERR_SEND_FAILED if messages were not delivered. The destructor disconnects too, but cannot report that.
  void disconnect() { check(ak_agent_disconnect_agent_extension_ability(release_handle())); }
  void disconnect_async(Done<> done) {
    uint64_t proxy = release_handle();
    detail::start_async(detail::bind_to_scope(scope_, std::move(done)), [&](auto... tail) { return ak_agent_disconnect_agent_extension_ability_async(proxy, tail...); });
  }

 private:
  friend class Client;
  using Holder = detail::CallbackHolder<AgentCallbacks>;

  Proxy(ak_proxy proxy, detail::Scope scope) noexcept : Handle(proxy, std::move(scope), close) {}

  static void close(uint64_t proxy, const detail::Scope &scope) {
    if (scope.is_polled) ak_agent_disconnect_agent_extension_ability_async(proxy, detail::ignore_completion, nullptr);
    else ak_agent_disconnect_agent_extension_ability(proxy);
  }

  static ak_agent_callbacks create_callbacks(const Holder &holder) {
    ak_agent_callbacks callbacks{};
    callbacks.struct_size = sizeof callbacks;
    callbacks.user_data = holder.user_data();
    callbacks.on_data = [](void *box, ak_proxy, const char *data, size_t len) noexcept {
      Holder::invoke(box, [&](auto &listener) { detail::call_if_set(listener.on_data, std::string_view(data, len)); });
    };
    callbacks.on_auth = [](void *box, ak_proxy, const char *data, size_t len) noexcept {
      Holder::invoke(box, [&](auto &listener) { detail::call_if_set(listener.on_auth, std::string_view(data, len)); });
    };
    callbacks.on_close = [](void *box, ak_proxy, ak_status status, const char *cause) noexcept {
      Holder::invoke(box, [&](auto &listener) { detail::call_with_status(listener.on_close, status, cause); });
    };
    callbacks.on_disconnect = [](void *box, ak_proxy) noexcept {
      Holder::invoke(box, [](auto &listener) { detail::call_if_set(listener.on_disconnect); });
    };
    callbacks.release = Holder::release;
    return callbacks;
  }
};

/// Reads the values of a sequence that it does not own, in the order written. A wrong type throws.
class SequenceReader {
 public:
  explicit SequenceReader(const ak_sequence *sequence) noexcept : sequence_(sequence) {}
  [[nodiscard]] const ak_sequence *get() const noexcept { return sequence_; }
  int32_t read_int() const { return read(ak_sequence_read_int); }
  int64_t read_long() const { return read(ak_sequence_read_long); }
  double read_double() const { return read(ak_sequence_read_double); }
  bool read_boolean() const { return read(ak_sequence_read_boolean); }
  std::string read_string() const { return read(ak_sequence_read_string); }
  std::vector<uint8_t> read_bytes() const {
    ak_bytes bytes = read(ak_sequence_read_byte_array);
    return std::vector<uint8_t>(bytes.items, bytes.items + bytes.count);
  }

 private:
  template <class T>
  T read(ak_status (*function)(const ak_sequence *, T *)) const {
    T value{};
    return check(function(sequence_, &value)), value;
  }

  const ak_sequence *sequence_;
};

/// The typed values of a request or a reply. Each write returns the sequence.
class Sequence : public SequenceReader {
 public:
  Sequence() : Sequence(detail::call_for_result<ak_sequence>(ak_sequence_create)) {}
  explicit Sequence(Result<ak_sequence> sequence) noexcept : SequenceReader(sequence.get()), owned_(std::move(sequence)) {}
  Sequence &write_int(int32_t value) { return check(ak_sequence_write_int(get(), value)), *this; }
  Sequence &write_long(int64_t value) { return check(ak_sequence_write_long(get(), value)), *this; }
  Sequence &write_double(double value) { return check(ak_sequence_write_double(get(), value)), *this; }
  Sequence &write_boolean(bool value) { return check(ak_sequence_write_boolean(get(), value)), *this; }
  Sequence &write_string(const std::string &value) { return check(ak_sequence_write_string(get(), detail::to_c_string(value))), *this; }
  Sequence &write_bytes(const std::vector<uint8_t> &value) { return check(ak_sequence_write_byte_array(get(), value.data(), value.size())), *this; }

 private:
  Result<ak_sequence> owned_;
};

/// The callbacks of a connection with a service. Each is optional.
struct ServiceCallbacks {
  /// The service has started. It gets the service's descriptor.
  std::function<void(std::string_view)> on_connect;
  /// The last callback, also if the service did not start.
  OnClose on_close;
};

/// A connection with a service. Requests may be sent before it has started. In poll mode the destructor only starts
/// the disconnect.
class [[nodiscard]] Service : public Handle {
 public:
  Service() noexcept = default;
  /// Sends a request, and returns its reply.
  Sequence call(uint32_t code, const Sequence &data) const { return send_request(code, data, AK_TF_SYNC); }
  /// The reply is valid until `done` returns, and only on success.
  void call_async(uint32_t code, const Sequence &data, Done<SequenceReader> done) const {
    Done<const ak_sequence *> convert = [done = std::move(done)](const Error *error, const ak_sequence *reply) {
      detail::call_if_set(done, error, SequenceReader(reply));
    };
    detail::start_async(detail::bind_to_scope(scope_, std::move(convert)), [&](auto... tail) {
      return ak_remote_send_message_request_async(get(), code, data.get(), AK_TF_SYNC, tail...);
    });
  }
  /// Sends a request that has no reply. It never blocks.
  void post(uint32_t code, const Sequence &data) const { send_request(code, data, AK_TF_ASYNC); }
  void disconnect() { check(ak_agent_disconnect_service_extension_ability(scope_.client, release_handle())); }

 private:
  friend class Client;
  using Holder = detail::CallbackHolder<ServiceCallbacks>;

  Service(ak_connection connection, detail::Scope scope) noexcept : Handle(connection, std::move(scope), close) {}

  Sequence send_request(uint32_t code, const Sequence &data, uint32_t flags) const {
    return Sequence(detail::call_for_result<ak_sequence>([&](auto out) { return ak_remote_send_message_request(get(), code, data.get(), flags, out); }));
  }

  static void close(uint64_t connection, const detail::Scope &scope) {
    if (scope.is_polled) ak_agent_disconnect_service_extension_ability_async(scope.client, connection, detail::ignore_completion, nullptr);
    else ak_agent_disconnect_service_extension_ability(scope.client, connection);
  }

  static void report_close(void *box, ak_status status, const char *cause) noexcept {
    Holder::invoke(box, [&](auto &listener) { detail::call_with_status(listener.on_close, status, cause); });
  }

  static ak_connect_options create_callbacks(const Holder &holder) {
    ak_connect_options callbacks{};
    callbacks.struct_size = sizeof callbacks;
    callbacks.user_data = holder.user_data();
    callbacks.on_connect = [](void *box, ak_connection, const ak_element_name *, const char *descriptor) noexcept {
      Holder::invoke(box, [&](auto &listener) { detail::call_if_set(listener.on_connect, descriptor); });
    };
    callbacks.on_close = [](void *box, ak_connection, ak_status status, const char *cause) noexcept { report_close(box, status, cause); };
    callbacks.on_failed = report_close;
    callbacks.release = Holder::release;
    return callbacks;
  }
};

}  // namespace ak

#endif
