# The package as a wheel would lay it out, in links.
set(package ${CMAKE_CURRENT_BINARY_DIR}/claes)
file(GLOB modules CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/claes/*.py)
file(REMOVE_RECURSE ${package})
file(MAKE_DIRECTORY ${package})
foreach(file ${modules} ${PROJECT_BINARY_DIR}/python/libclaes_python.so)
  get_filename_component(name ${file} NAME)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

foreach(driver mock_cuda mock_old_cuda)
  add_library(${driver} MODULE mock_cuda.c)
  set_target_properties(${driver} PROPERTIES C_VISIBILITY_PRESET default)
  target_link_options(${driver} PRIVATE LINKER:-soname,libcuda.so.1)
  target_link_libraries(${driver} PRIVATE Threads::Threads)
endforeach()
target_compile_definitions(mock_old_cuda PRIVATE MOCK_OLD)

function(mock_test name driver module cases)
  claes_test(NAME python.${name} LABELS python
             COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/run.sh ${PYTHON_PROGRAM} ${module} ${cases}
             ENVIRONMENT ${with_layer} PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR}
                         CLAES_TEST_CUDA=$<TARGET_FILE:${driver}>
                         CLAES_TEST_VERSION=${PROJECT_VERSION})
endfunction()

mock_test(mock.window mock_cuda numpy mock_cases.Window)
mock_test(mock.faults mock_cuda numpy mock_cases.Faults)
mock_test(mock.old_driver mock_old_cuda numpy mock_cases.OldDriver)
mock_test(mock.torch mock_cuda torch test_torch.MockGpu)
mock_test(mock.save mock_cuda torch test_save.MockGpu)
mock_test(mock.slices mock_cuda torch test_slices.MockGpu)
mock_test(mock.checkpoint mock_cuda torch
          "test_checkpoint.Groups.test_two_ranks_save_and_three_load;test_checkpoint.MockGpu")
set_property(TEST python.mock.checkpoint APPEND
             PROPERTY ENVIRONMENT CLAES_TEST_COMMAND=${PROJECT_BINARY_DIR}/claes)
mock_test(mock.models mock_cuda transformers test_models.MockGpu)
