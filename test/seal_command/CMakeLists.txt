# Each name is a file of unittest cases and one of its classes, as in ../enc.
foreach(suite peer.Host peer.Device damage.Host damage.Device secrets.Keygen secrets.Keys
              secrets.Passwords secrets.Terminal streams.Streams streams.Ranges streams.InMemory
              streams.FullDisk)
  string(REPLACE "." "-" name "seal-command-${suite}")
  string(TOLOWER ${name} name)
  claes_test(NAME ${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/run.sh ${PYTHON_PROGRAM} ${suite})
endforeach()
