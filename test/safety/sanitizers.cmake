# What every test's environment needs in a sanitizer build. Only others' code is suppressed.
set(CLAES_SANITIZER_ENVIRONMENT "")
if(CLAES_SANITIZE)
  # Children start threads after a fork, and a process may exit with the provider's threads unjoined.
  set(thread_options halt_on_error=1:die_after_fork=0:report_thread_leaks=0:atexit_sleep_ms=0)
  set(CLAES_SANITIZER_ENVIRONMENT
      LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_LIST_DIR}/leaks.supp:print_suppressions=0
      # A driver's LLVM sets a signal stack that ASan cannot unmap, and GCC 12's LeakSanitizer can
      # misjudge the extent of a loaded module's thread-local data.
      ASAN_OPTIONS=use_sigaltstack=0:intercept_tls_get_addr=0
      UBSAN_OPTIONS=print_stacktrace=1
      TSAN_OPTIONS=suppressions=${CMAKE_CURRENT_LIST_DIR}/races.supp:${thread_options})
endif()
