# Leaves out the parts of llama.cpp that streamgen never loads, which are most of the compile.
#
# Pass it as -DCMAKE_PROJECT_INCLUDE=FILE. CMake then reads it again at the start of each project,
# so it has the last word after llama-cpp-python has forced the common library on.
set(LLAMA_BUILD_COMMON OFF CACHE BOOL "" FORCE)
set(LLAVA_BUILD ON CACHE BOOL "" FORCE) # libmtmd, which reads pictures
set(MTMD_VIDEO OFF CACHE BOOL "" FORCE)

# libmtmd leaves its arithmetic to ggml, so only the file that resizes pictures is worth optimising.
function(compile_mtmd_quickly)
    get_target_property(folder mtmd SOURCE_DIR)
    target_compile_options(mtmd PRIVATE -O0)
    set_source_files_properties("${folder}/mtmd-image.cpp" TARGET_DIRECTORY mtmd
        PROPERTIES COMPILE_OPTIONS -O3)
endfunction()

if(PROJECT_NAME STREQUAL "llama_cpp" AND NOT MSVC)
    cmake_language(DEFER CALL compile_mtmd_quickly) # until the target exists
endif()
