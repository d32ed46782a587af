add_executable(without_tmpfile without_tmpfile.c)

# Each name is a file of unittest cases and one of its classes.
foreach(suite format.Sizes format.Keys format.Gost format.Magma format.SaltLength
              ciphers.Every ciphers.Split ciphers.OneMessage ciphers.Names
              flags.Base64 flags.Others flags.AwkwardFiles
              usage.Flags usage.Settings usage.Terminal
              files.Streams files.Replacement files.Attributes files.OtherUser
              files.Devices failures.Failures failures.NamedTemporary failures.FullDisk
              failures.FullExt4)
  string(REPLACE "." "-" name "enc-${suite}")
  string(TOLOWER ${name} name)
  claes_test(NAME ${name} COMMAND ${PYTHON_PROGRAM} -B ${CMAKE_CURRENT_SOURCE_DIR}/harness.py ${suite})
endforeach()

claes_test(NAME enc-device COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/device.sh)

claes_test(NAME enc-large-files-32-bit LABELS slow
           COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/large_files.sh ${CMAKE_COMMAND}
                   ${OPENSSL_INCLUDE_DIR} ${CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES})
# Builds that test's program with this compiler's warnings, too.
add_library(large_files_check OBJECT large_files.c)
target_link_libraries(large_files_check PRIVATE OpenSSL::Crypto)
