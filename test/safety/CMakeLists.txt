add_library(claes_test_layer SHARED layer/commands.c layer/imports.c layer/layer.c layer/objects.c
            layer/pins.c layer/queries.c)
set_target_properties(claes_test_layer PROPERTIES C_VISIBILITY_PRESET default)
target_include_directories(claes_test_layer SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
target_link_libraries(claes_test_layer PRIVATE Threads::Threads)

# CUDA brings an ICD loader that knows no layers, and often puts it first. A folder that holds only
# a link to one that does goes in front of it.
set(loader_folder ${CMAKE_CURRENT_BINARY_DIR}/loader)
file(MAKE_DIRECTORY ${loader_folder})
foreach(folder ${CMAKE_C_IMPLICIT_LINK_DIRECTORIES})
  if(EXISTS ${folder}/libOpenCL.so.1)
    file(STRINGS ${folder}/libOpenCL.so.1 knows_layers REGEX OPENCL_LAYERS)
    if(knows_layers)
      file(CREATE_LINK ${folder}/libOpenCL.so.1 ${loader_folder}/libOpenCL.so.1 SYMBOLIC)
      break()
    endif()
  endif()
endforeach()
string(JOIN : library_path ${loader_folder} $ENV{LD_LIBRARY_PATH})
set(with_layer OPENCL_LAYERS=$<TARGET_FILE:claes_test_layer> LD_LIBRARY_PATH=${library_path})

# That loader ignores OCL_ICD_FILENAMES, by which some containers name their drivers.
if(NOT "$ENV{OCL_ICD_FILENAMES}" STREQUAL "")
  set(vendors ${CMAKE_CURRENT_BINARY_DIR}/vendors)
  file(REMOVE_RECURSE ${vendors})
  string(REPLACE : ";" drivers "$ENV{OCL_ICD_FILENAMES}")
  foreach(driver ${drivers})
    string(MAKE_C_IDENTIFIER ${driver} name)
    file(WRITE ${vendors}/${name}.icd "${driver}\n")
  endforeach()
  list(APPEND with_layer OCL_ICD_VENDORS=${vendors})
endif()
set(with_layer ${with_layer} PARENT_SCOPE)
claes_test(NAME safety.same_device LABELS safety
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/same_device.sh ${with_layer})

add_library(claes_test_harness STATIC harness/cases.c harness/clock.c harness/heap.c
                                      harness/process.c harness/work.c)
target_link_libraries(claes_test_harness PUBLIC claes_test_support claes_test_layer ${CMAKE_DL_LIBS})
if(CLAES_SANITIZE)
  target_compile_definitions(claes_test_harness PUBLIC CLAES_SANITIZED=1)
endif()

# safety_test(topic [label...]) builds topic.c and runs all its cases. To run some, name them:
# safety_fork during-build
function(safety_test topic)
  add_executable(safety_${topic} ${topic}.c)
  target_link_libraries(safety_${topic} PRIVATE claes_test_harness)
  claes_test(NAME safety.${topic} COMMAND safety_${topic} LABELS ${ARGN} ENVIRONMENT ${with_layer}
             TIMEOUT 600)
endfunction()

foreach(topic faults sums start fork threads exit lifetime shortage blocked recovery wide)
  safety_test(${topic} safety)
endforeach()
foreach(topic sandbox cache secrets limits stopped pages callers)
  safety_test(${topic})
endforeach()

add_executable(safety_sizes sizes.c)
target_link_libraries(safety_sizes PRIVATE claes_test_harness)
claes_test(NAME safety.sizes LABELS slow ENVIRONMENT ${with_layer} TIMEOUT 1200
           COMMAND safety_sizes on-the-host stream-past-4-gib)
claes_test(NAME safety.sizes.device LABELS slow ENVIRONMENT ${with_layer} TIMEOUT 1200
           COMMAND safety_sizes on-the-device largest-chunks-on-most-threads)

# The longest start first, so that no core is left idle at the end.
set_tests_properties(safety.limits safety.sizes PROPERTIES COST 100)

safety_test(sealed safety)
target_link_libraries(safety_sealed PRIVATE claes_seal)
target_include_directories(safety_sealed SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})

safety_test(shared_calls safety)
safety_test(allocation)
foreach(target safety_shared_calls safety_allocation)
  target_sources(${target} PRIVATE harness/builtin.c)
  target_link_libraries(${target} PRIVATE claes_provider)
endforeach()
target_link_options(safety_allocation PRIVATE LINKER:--wrap=mmap,--wrap=munmap,--wrap=pthread_create)

add_executable(safety_self_test self_test.c)
target_link_libraries(safety_self_test PRIVATE claes_test_support claes_core)
claes_test(NAME safety.self_test COMMAND safety_self_test)

add_executable(safety_soak soak.c)
target_link_libraries(safety_soak PRIVATE claes_test_support)
claes_test(NAME safety.soak.device COMMAND safety_soak 2 device LABELS safety)
claes_test(NAME safety.soak.auto COMMAND safety_soak 2 auto "readahead = on" LABELS safety)
claes_test(NAME safety.soak.host COMMAND safety_soak 1 host "threads = 4" LABELS safety)

add_executable(safety_oclgrind oclgrind.c)
target_link_libraries(safety_oclgrind PRIVATE claes_test_harness claes_core)
function(oclgrind_test name)
  claes_test(NAME safety.oclgrind.${name} LABELS oclgrind ENVIRONMENT ${with_layer} ${ARGN}
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/oclgrind.sh $<TARGET_FILE:safety_oclgrind> ${name})
endfunction()

# Optimising and inlining bring in LLVM intrinsics that Oclgrind lacks, and vectors built on `undef`
# that it takes for uninitialised. The AES CTR kernel has neither, and is much faster optimised.
foreach(kernel ttable reference)
  oclgrind_test(${kernel} CLAES_KERNEL=${kernel} OCLGRIND_LOCAL_MEM_SIZE=16384
                "OCLGRIND_BUILD_OPTIONS=-cl-opt-disable -Dalways_inline=unused")
endforeach()
foreach(kernel gcm chunks)
  oclgrind_test(${kernel} OCLGRIND_LOCAL_MEM_SIZE=16384
                "OCLGRIND_BUILD_OPTIONS=-cl-opt-disable -Dalways_inline=unused")
endforeach()
oclgrind_test(rows OCLGRIND_LOCAL_MEM_SIZE=49152)
