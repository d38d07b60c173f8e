# End-to-end tests of the programs and of the build, as shell scripts.

list(JOIN FFWD_ISA_LIST "," isa_list)
function(add_script_test name)
  add_test(NAME ${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh)
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT
    "SOURCE=${PROJECT_SOURCE_DIR};BUILD=${PROJECT_BINARY_DIR};CXX=${CMAKE_CXX_COMPILER};ISA_LIST=${isa_list};EIGEN=$<JOIN:$<TARGET_PROPERTY:Eigen3::Eigen,INTERFACE_INCLUDE_DIRECTORIES>,:>")
endfunction()

foreach(name IN ITEMS examples ffwd_mnist ffwd_convert ffwd_tabular c_export c_export_fortran mpi download package misuse macros symbols tutorial
    autoencoder_real_data ffwd_mnist_real_data ffwd_tabular_real_data download_real_data)
  add_script_test(${name})
endforeach()
