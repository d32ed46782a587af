# Each name is a file of unittest cases and one of its classes, as in ../enc.
foreach(suite peer.Host peer.Device damage.Host damage.Device secrets.Keygen secrets.Keys
              secrets.Passwords secrets.Terminal streams.Streams streams.Ranges streams.FullDisk
              targets.Durable targets.Outputs targets.Inputs reseal.Reseal reseal.Terminal
              refusals.Passwords refusals.Flags refusals.Fips)
  string(REPLACE "." "-" name "seal-command-${suite}")
  string(TOLOWER ${name} name)
  claes_test(NAME ${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/run.sh ${PYTHON_PROGRAM} ${suite})
endforeach()

add_library(disk_calls MODULE disk_calls.c)
set_target_properties(disk_calls PROPERTIES PREFIX "")
