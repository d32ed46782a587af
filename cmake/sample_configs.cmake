# The samples in conf/, as both the build and the install script write them.
set(claes_sample_configs openssl.cnf offload.cnf gpu-ttable.cnf)

# Sets `result` to the text of the file `sample`, with `module` as the module's path and
# `claes_system_config` as the file that it includes.
function(claes_sample_config sample module result)
  # Inside double quotes, OpenSSL gives a meaning only to the backslash and the quote.
  string(REGEX REPLACE "([\\\"])" "\\\\\\1" escaped "${module}")
  string(REGEX REPLACE "([\\\"])" "\\\\\\1" system "${claes_system_config}")
  file(READ "${sample}" text)
  string(REPLACE "# module = /absolute/path/to/claes.so" "module = \"${escaped}\"" text "${text}")
  string(REPLACE "\nclaes_system = /dev/null" "\nclaes_system = \"${system}\"" text "${text}")
  set(${result} "${text}" PARENT_SCOPE)
endfunction()
