// A grammar needs a vocabulary, and llama.cpp reads one only from a model file. This one has no weights.
#pragma once

#include <ggml-cpp.h>
#include <llama-cpp.h>

#include <cstdio>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "../logitmus.hpp"
#include "log.hpp"

using logitmus::Json;

// The names of tokens whose bytes are given in hexadecimal. The tokenizer `rwkv` reads \xHH as that byte.
inline std::vector<std::string> token_names(const std::vector<std::string> &spellings) {
  std::vector<std::string> names;
  std::map<std::string, int> uses;
  for (const std::string &hex : spellings) {
    std::string name;
    for (size_t i = 0; i < hex.size(); ++i) {
      if (i % 2 == 0)
        name += "\\x";
      name += char(std::tolower(hex[i]));
    }
    // Names must differ and not be empty. An escape that is cut short sees to both, and adds no byte.
    const int use = ++uses[name];
    if (use > 255)
      throw logitmus::Unsupported{"vocabulary", "the adapter can name 255 tokens of one spelling"};
    names.push_back(name + "\\x" + char(use));
  }
  return names;
}

inline void set_eos(gguf_context *gguf, const Json &eos) {
  // A token in any of these roles ends a generation.
  const std::vector<std::string> roles = {"eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep"};
  if (eos.size() > roles.size())
    throw logitmus::Unsupported{"eos", "a model file has keys for six EOS ids"};
  for (size_t i = 0; i < eos.size(); ++i) {
    gguf_set_val_u32(gguf, ("tokenizer.ggml." + roles[i] + "_token_id").c_str(), eos[i]);
  }
}

// A model with these tokens, and one more that is never a candidate.
inline llama_model_ptr load_vocabulary(std::vector<std::string> spellings, const Json &eos) {
  spellings.push_back("0a"); // Loading tokenizes a line feed, and may never return if no token spells it.
  const std::vector<std::string> names = token_names(spellings);
  std::vector<const char *> pointers;
  for (const std::string &name : names)
    pointers.push_back(name.c_str());

  const gguf_context_ptr gguf(gguf_init_empty());
  gguf_set_val_str(gguf.get(), "general.architecture", "gpt2");
  gguf_set_val_str(gguf.get(), "tokenizer.ggml.model", "rwkv");
  gguf_set_arr_str(gguf.get(), "tokenizer.ggml.tokens", pointers.data(), pointers.size());
  set_eos(gguf.get(), eos);

  // This file has no name, so a crash leaves nothing behind.
  const std::shared_ptr<std::FILE> file(std::tmpfile(), [](std::FILE *it) { it &&std::fclose(it); });
  if (!file || !gguf_write_to_file_ptr(gguf.get(), file.get(), /*only_meta=*/true)) {
    throw std::runtime_error("could not write the vocabulary to a temporary file");
  }
  std::rewind(file.get());

  ggml_backend_dev_t no_devices[] = {nullptr};
  llama_model_params params = llama_model_default_params();
  params.devices = no_devices;
  params.vocab_only = true;
  params.use_mmap = false;
  llama_model_ptr model(llama_model_load_from_file_ptr(file.get(), params));
  if (!model)
    throw std::runtime_error("could not load the vocabulary: " + last_error);
  return model;
}
