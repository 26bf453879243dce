// The adapter's side of the logitmus wire protocol (docs/protocol.md). Copy this file into your project.
// It needs C++17, POSIX and nlohmann/json. SPDX-License-Identifier: MIT OR Apache-2.0
#pragma once

#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <functional>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace logitmus {

// Ordered, because the order of a JSON Schema's properties matters.
using Json = nlohmann::ordered_json;
using Names = std::set<std::string>;

// Throw this if the request cannot be put to the engine. The case is skipped.
struct Unsupported {
  std::string field;
  std::string message;
};

// Throw this if the engine refuses the request on purpose.
struct Refused {
  std::string message;
};

// A field that holds a list. An empty one is left out of a request.
inline const Json &list(const Json &object, const std::string &field) {
  static const Json empty = Json::array();
  return object.contains(field) ? object.at(field) : empty;
}

// JSON has only finite numbers, so the others travel as "-inf", "inf" and "nan".
inline float read_float(const Json &value) {
  return value.is_string() ? std::stof(value.get<std::string>()) : value.get<float>();
}

inline std::vector<float> read_row(const Json &values) {
  std::vector<float> row;
  for (const Json &value : values) {
    if (value.is_array())
      throw Unsupported{"logits", "the adapter takes only [batch][vocab]"};
    row.push_back(read_float(value));
  }
  return row;
}

inline Json write_row(const std::vector<float> &row) {
  Json values = Json::array();
  for (float value : row) {
    if (std::isfinite(value)) {
      values.push_back(value);
    } else {
      values.push_back(std::isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
    }
  }
  return values;
}

// A request with a field or a kind that is not listed here is `unsupported`, so none is silently ignored.
struct Operation {
  Names fields; // at any depth: "processors", and "k" for a top_k in it
  Names kinds;  // of processor and constraint
  std::function<Json(const Json &request)> answer;
};

class Adapter {
public:
  // `optional` has further fields of the handshake, such as `profile` or `adapter_applies`.
  Adapter(const std::string &name, const std::string &version, Json optional = Json::object())
      : handshake_(std::move(optional)) {
    handshake_["engine"] = {{"name", name}, {"version", version}};
    handshake_["protocol"] = protocol;
    handshake_["ops"] = Json::array();
  }

  void offer(const std::string &op, Operation operation) {
    handshake_["ops"].push_back(op);
    operations_[op] = std::move(operation);
  }

  // Answers each line of standard input, until it ends.
  void serve() const {
    // From here on, whatever the engine prints goes to standard error, and not among the replies.
    std::FILE *replies = fdopen(dup(STDOUT_FILENO), "w");
    if (!replies || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
      throw std::runtime_error("no standard output");
    std::ios::sync_with_stdio(false);
    for (std::string line; std::getline(std::cin, line);) {
      if (line.find_first_not_of(" \t\r") == std::string::npos)
        continue;
      // An engine's message may quote half a character.
      const std::string text = reply(line).dump(-1, ' ', false, Json::error_handler_t::replace);
      std::fprintf(replies, "%s\n", text.c_str());
      std::fflush(replies);
    }
    std::fclose(replies);
  }

  Json reply(const std::string &line) const {
    Json request = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!request.is_object() || !request["id"].is_string() || !request["op"].is_string()) {
      return rejected(nullptr, "invalid_request", "a request is an object with the strings `id` and `op`");
    }
    const std::string id = request["id"], op = request["op"];
    request.erase("id");
    request.erase("op");
    if (op == "hello" && request.value("protocol", Json(protocol)) != protocol) {
      return rejected(id, "invalid_request", "this adapter speaks protocol " + std::to_string(protocol));
    }
    try {
      return {{"id", id}, {"result", op == "hello" ? handshake_ : result(op, request)}};
    } catch (const Unsupported &gap) {
      return {{"id", id}, {"unsupported", {{"field", gap.field}, {"message", gap.message}}}};
    } catch (const Refused &refusal) {
      return rejected(id, "engine_refused", refusal.message);
    } catch (const std::exception &error) {
      return {{"id", id}, {"error", {{"message", error.what()}}}};
    }
  }

private:
  static constexpr int protocol = 1;

  static Json rejected(const Json &id, const std::string &code, const std::string &message) {
    return {{"id", id}, {"rejected", {{"code", code}, {"message", message}}}};
  }

  Json result(const std::string &op, const Json &request) const {
    const auto found = operations_.find(op);
    if (found == operations_.end())
      throw Unsupported{"op", "the adapter does not drive " + op};
    require_declared(found->second, request, "");
    return found->second.answer(request);
  }

  static void require_declared(const Operation &operation, const Json &value, const std::string &path) {
    if (value.is_array()) {
      for (size_t i = 0; i < value.size(); ++i) {
        if (!value[i].is_structured())
          continue;
        require_declared(operation, value[i], path + "[" + std::to_string(i) + "]");
      }
    }
    if (!value.is_object())
      return;
    const std::string prefix = path.empty() ? "" : path + ".";
    if (value.contains("kind")) {
      const std::string kind = value.at("kind");
      if (!operation.kinds.count(kind))
        throw Unsupported{prefix + "kind", "the adapter does not drive " + kind};
    }
    for (const auto &[field, item] : value.items()) {
      if (field == "kind")
        continue;
      if (!operation.fields.count(field))
        throw Unsupported{prefix + field, "the adapter does not drive " + field};
      // A schema is a document of its own, whose keywords are the engine's to refuse.
      if (field != "schema")
        require_declared(operation, item, prefix + field);
    }
  }

  Json handshake_;
  std::map<std::string, Operation> operations_;
};

} // namespace logitmus
