add_library(claes_test_pins STATIC rig.c)
target_link_libraries(claes_test_pins PUBLIC claes_test_harness)

foreach(topic replace unannounced guards policy parts lifetime pauses)
  add_executable(pins_${topic} ${topic}.c)
  target_link_libraries(pins_${topic} PRIVATE claes_test_pins)
  claes_test(NAME pins.${topic} COMMAND pins_${topic} LABELS safety ENVIRONMENT ${with_layer})
endforeach()

# The module is to find this program's getrusage(), ioctl(), poll() and read().
set_target_properties(pins_guards PROPERTIES ENABLE_EXPORTS ON)

target_sources(pins_pauses PRIVATE ../safety/harness/builtin.c)
target_link_libraries(pins_pauses PRIVATE claes_provider)
