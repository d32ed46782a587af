add_library(claes_tools_common STATIC common/builtin.c common/config.c common/flags.c
                                      common/format.c common/messages.c common/config_policy.c)
target_link_libraries(claes_tools_common PUBLIC claes_provider OpenSSL::Crypto Threads::Threads m)

add_executable(claes_command main.c devices.c predict/machine.c predict/predict.c doctor/answers.c
                             doctor/command.c doctor/findings.c doctor/policy.c doctor/routes.c doctor/serving.c
                             doctor/settings.c doctor/spelling.c doctor/wiring.c)
target_link_libraries(claes_command PRIVATE claes_tools_common)
set_target_properties(claes_command PROPERTIES OUTPUT_NAME claes
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Each of these adds its files with target_sources(claes_command PRIVATE ...).
add_subdirectory(bench)
add_subdirectory(enc)
add_subdirectory(io)
add_subdirectory(run)
add_subdirectory(seal)
