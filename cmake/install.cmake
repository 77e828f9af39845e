# The public target, bitlens::bitlens, and its CMake package.
include(CMakePackageConfigHelpers)

add_library(bitlens INTERFACE)
add_library(bitlens::bitlens ALIAS bitlens)
target_link_libraries(bitlens INTERFACE bitlens_generate bitlens_quantize bitlens_compare)
target_compile_features(bitlens INTERFACE cxx_std_20)
target_include_directories(bitlens INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

get_property(layers GLOBAL PROPERTY BITLENS_LAYERS)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/bitlens)
install(TARGETS bitlens ${layers} EXPORT bitlens ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR}/bitlens)
install(TARGETS bitlens_cli)
install(DIRECTORY include/bitlens TYPE INCLUDE)
install(EXPORT bitlens NAMESPACE bitlens:: FILE bitlens-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(bitlens-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/bitlens-config.cmake ${PROJECT_BINARY_DIR}/bitlens-config-version.cmake
        DESTINATION ${package_folder})
