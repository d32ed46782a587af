foreach(name usage config run samples devices doctor_healthy doctor_faults predict worksheet)
  claes_test(NAME command.${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh)
endforeach()
# Rates are stored only from a quiet machine.
set_tests_properties(command.predict PROPERTIES RUN_SERIAL ON)

# With folders given as absolute paths, an installation would not stay under the test's prefix.
if(NOT CLAES_MODULE_DIR AND NOT IS_ABSOLUTE "${CMAKE_INSTALL_LIBDIR}")
  claes_test(NAME command.install
             COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/install.sh ${CMAKE_COMMAND}
                     ${CMAKE_C_COMPILER} ${OPENSSL_INCLUDE_DIR})
endif()

# Builds the installation test's program with the project's warnings, too.
add_library(consumer_check OBJECT consumer/consumer.c)
target_include_directories(consumer_check PRIVATE ${PROJECT_SOURCE_DIR}/provider)
target_link_libraries(consumer_check PRIVATE OpenSSL::Crypto)
