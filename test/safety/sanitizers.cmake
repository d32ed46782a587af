# What every test's environment needs in a sanitizer build. Only others' code is suppressed.
set(CLAES_SANITIZER_ENVIRONMENT "")
if(CLAES_SANITIZE)
  set(CLAES_SANITIZER_ENVIRONMENT
      LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_LIST_DIR}/leaks.supp:print_suppressions=0
      UBSAN_OPTIONS=print_stacktrace=1
      TSAN_OPTIONS=suppressions=${CMAKE_CURRENT_LIST_DIR}/races.supp:halt_on_error=1:die_after_fork=0:atexit_sleep_ms=0)
endif()
