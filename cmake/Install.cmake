include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/ffwd)
install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS ffwd EXPORT ffwdTargets)
install(EXPORT ffwdTargets NAMESPACE ffwd:: DESTINATION ${package_dir})
# Before 1.0, a minor release may be incompatible.
write_basic_package_version_file(ffwdConfigVersion.cmake
  COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
install(DIRECTORY src/ DESTINATION ${package_dir})
install(FILES cmake/ffwdConfig.cmake cmake/Components.cmake cmake/FindProtozero.cmake
  cmake/FindLibzip.cmake cmake/FindUtf8proc.cmake
  ${PROJECT_BINARY_DIR}/ffwdConfigVersion.cmake DESTINATION ${package_dir})
install(FILES LICENSE README.md CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  include(CPack)
endif()
