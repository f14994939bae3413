# The portable server, for firmware that has a build of its own:
#
#     add_subdirectory(path/to/microrpc/firmware microrpc)
#     target_link_libraries(my_firmware PRIVATE microrpc::microrpc)
cmake_minimum_required(VERSION 3.16)
project(microrpc LANGUAGES C)

file(GLOB sources CONFIGURE_DEPENDS src/*.c)
add_library(microrpc STATIC ${sources})
add_library(microrpc::microrpc ALIAS microrpc)
target_include_directories(microrpc PUBLIC include)
target_compile_features(microrpc PRIVATE c_std_99)
