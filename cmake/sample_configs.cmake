# claes_write_sample_configs(from to module)
#
# Copies the samples in the folder `from` to the folder `to`, with `module` as the module's path.
# Both the build and the install script use it.
function(claes_write_sample_configs from to module)
  # Inside double quotes, OpenSSL gives a meaning only to the backslash and the quote.
  string(REGEX REPLACE "([\\\"])" "\\\\\\1" escaped "${module}")
  foreach(name openssl.cnf gpu-ttable.cnf)
    file(READ "${from}/${name}" text)
    string(REPLACE "# module = /absolute/path/to/claes.so" "module = \"${escaped}\"" text "${text}")
    file(WRITE "${to}/${name}" "${text}")
  endforeach()
endfunction()
