// llama.cpp's functions return null when they fail, and only its log says why.
#pragma once

#include <llama.h>

#include <string>

inline std::string last_error;

inline void keep_errors(ggml_log_level level, const char *text, void * /*user_data*/) {
  if (level != GGML_LOG_LEVEL_ERROR)
    return;
  last_error = text;
  last_error.erase(last_error.find_last_not_of('\n') + 1);
}
