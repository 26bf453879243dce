// Switching between stacks: a few instructions on x86-64, and the slower ucontext elsewhere.
#pragma once
#include <cstddef>

#if defined(__x86_64__)
using Context = void *;
extern "C" void simt_switch(Context *from, Context *to);
asm(R"(
  .pushsection .text
  .globl simt_switch
  .hidden simt_switch
simt_switch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov (%rsi), %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

static void start_context(Context *context, char *stack, size_t bytes, void (*entry)()) {
  constexpr int SAVED_REGISTERS = 6;
  void **top = reinterpret_cast<void **>(stack + bytes);
  top[-1] = nullptr; // Stands for the return address, so that `entry` finds the stack aligned.
  top[-2] = reinterpret_cast<void *>(entry);
  *context = top - 2 - SAVED_REGISTERS;
}
#else
#include <ucontext.h>
using Context = ucontext_t;
static void simt_switch(Context *from, Context *to) { swapcontext(from, to); }

static void start_context(Context *context, char *stack, size_t bytes, void (*entry)()) {
  getcontext(context);
  context->uc_stack.ss_sp = stack;
  context->uc_stack.ss_size = bytes;
  makecontext(context, entry, 0);
}
#endif
