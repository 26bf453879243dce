cmake_minimum_required(VERSION 3.20)
project(logitmus_example CXX)

set(LOGITMUS_ROOT "${CMAKE_CURRENT_SOURCE_DIR}/../.." CACHE PATH "A checkout of logitmus")
set(LOGITMUS_LIBRARIES "${LOGITMUS_ROOT}/target/release" CACHE PATH "Where cargo put the libraries")

find_package(Threads REQUIRED)
add_library(logitmus::shared SHARED IMPORTED)
add_library(logitmus::static STATIC IMPORTED)
set_target_properties(logitmus::shared PROPERTIES
  IMPORTED_LOCATION "${LOGITMUS_LIBRARIES}/liblogitmus_c${CMAKE_SHARED_LIBRARY_SUFFIX}"
  IMPORTED_NO_SONAME TRUE)
set_target_properties(logitmus::static PROPERTIES
  IMPORTED_LOCATION "${LOGITMUS_LIBRARIES}/liblogitmus_c${CMAKE_STATIC_LIBRARY_SUFFIX}"
  INTERFACE_LINK_LIBRARIES "Threads::Threads;${CMAKE_DL_LIBS};m"
  INTERFACE_LINK_OPTIONS "$<$<PLATFORM_ID:Linux>:LINKER:--gc-sections>")

add_library(example OBJECT main.cpp)
target_compile_features(example PRIVATE cxx_std_17)
target_include_directories(example PRIVATE "${LOGITMUS_ROOT}/bindings/c/include")

foreach(kind shared static)
  add_executable(example-${kind} $<TARGET_OBJECTS:example>)
  target_link_libraries(example-${kind} PRIVATE logitmus::${kind} ${CMAKE_DL_LIBS})
endforeach()
