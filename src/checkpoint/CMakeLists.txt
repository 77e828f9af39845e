add_subdirectory(containers)
if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/hub/CMakeLists.txt)
  add_subdirectory(hub)
endif()
