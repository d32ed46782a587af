# Each name is a file of unittest cases and one of its classes, as in ../enc.
foreach(suite peer.Host peer.Device damage.Host damage.Device secrets.Keygen secrets.Keys
              secrets.Passwords secrets.Terminal streams.Streams streams.Ranges streams.FullDisk
              targets.Durable targets.Outputs targets.Inputs reseal.Reseal reseal.Terminal
              refusals.Passwords refusals.Flags refusals.Fips folders.Paths folders.Mounts
              folders.Shipping folder_format.Host folder_format.Device folder_format.Manifests
              folder_faults.Faults)
  string(REPLACE "." "-" name "seal-command-${suite}")
  string(TOLOWER ${name} name)
  claes_test(NAME ${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/run.sh ${PYTHON_PROGRAM} ${suite})
endforeach()

foreach(shim disk_calls nth_call)
  add_library(${shim} MODULE ${shim}.c)
  set_target_properties(${shim} PROPERTIES PREFIX "")
endforeach()
