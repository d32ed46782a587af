# How every source is compiled and linked.
include(CheckCSourceCompiles)
include(CheckPIESupported)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
check_pie_supported()

add_compile_definitions(_GNU_SOURCE)
# Without it, open and stat fail on a file of 2 GiB or more, and on a large inode number.
if(CMAKE_SIZEOF_VOID_P EQUAL 4)
  add_compile_definitions(_FILE_OFFSET_BITS=64)
endif()

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wstrict-prototypes
                    -Wmissing-prototypes -Wformat=2 -Wvla $<$<BOOL:${CLAES_WERROR}>:-Werror>)

add_compile_options(-fstack-protector-strong -fstack-clash-protection -Werror=format-security)
add_link_options(LINKER:-z,relro LINKER:-z,now)

if(CLAES_SANITIZE)
  add_compile_options(-fsanitize=${CLAES_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -g)
  add_link_options(-fsanitize=${CLAES_SANITIZE})
else()
  # The checked functions would bypass the sanitizers, and need optimization. A level that the
  # compiler or CFLAGS has chosen stays.
  set(CMAKE_REQUIRED_FLAGS -O2)
  check_c_source_compiles("int main(void) { return _FORTIFY_SOURCE; }" CLAES_FORTIFY_PRESET)
  unset(CMAKE_REQUIRED_FLAGS)
  if(NOT CLAES_FORTIFY_PRESET)
    add_compile_options($<$<NOT:$<CONFIG:Debug>>:-D_FORTIFY_SOURCE=2>)
  endif()
endif()
