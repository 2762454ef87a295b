# Builds the `cpu` backend, the launcher and emulator of `gpu`, and the call to C MuJoCo.
# With no C++ compiler the package installs without them.
cmake_minimum_required(VERSION 3.18)
project(mjxsim LANGUAGES NONE)

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  message(WARNING "No C++ compiler: mjxsim will render with its slower `xla` backend.")
  return()
endif()
enable_language(CXX)

find_package(Python REQUIRED COMPONENTS Interpreter)
function(find_python_package name folder)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "import importlib.util as u; print(u.find_spec('${name}').submodule_search_locations[0])"
    OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${folder} "${found}" PARENT_SCOPE)
endfunction()
find_python_package(jaxlib JAXLIB)
find_python_package(mujoco MUJOCO)

function(library name folder source)
  add_library(${name} MODULE ${folder}/src/${source})
  target_compile_features(${name} PRIVATE cxx_std_17)
  target_include_directories(${name} SYSTEM PRIVATE "${JAXLIB}/include")
  target_include_directories(${name} PRIVATE "${CMAKE_SOURCE_DIR}")
  target_compile_options(${name} PRIVATE -fno-math-errno -fno-strict-aliasing -Wall -Wno-psabi ${ARGN})
  set_target_properties(${name} PROPERTIES PREFIX "lib" SUFFIX ".so" CXX_VISIBILITY_PRESET hidden)
  install(TARGETS ${name} LIBRARY DESTINATION ${folder})
endfunction()

# Separate libraries keep the linker from sharing one copy of an inline function between instruction sets.
library(baseline render/backends/cpu ffi.cc -O3)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(AVX2 -mavx2 -mfma -mbmi -mbmi2 -mpopcnt)
  library(avx2 render/backends/cpu ffi.cc -O3 ${AVX2})
  library(avx512 render/backends/cpu ffi.cc -O3 ${AVX2} -mavx512vl -mavx512dq -mavx512bw -mavx512vbmi2 -mprefer-vector-width=256)
endif()

library(launcher render/backends/gpu launch.cc -O1)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|aarch64")
  # The emulator switches stacks itself, which a shadow stack would forbid.
  library(emulator render/backends/gpu emulator.cc -O2 -fcf-protection=none -Wno-unknown-pragmas -Wno-sign-compare)
endif()

# Python has loaded MuJoCo's library by the time that this one asks for it, by a name that holds its version.
file(GLOB MUJOCO_LIBRARY "${MUJOCO}/libmujoco.so.*" "${MUJOCO}/libmujoco.*.dylib")
library(stepper mjxsim/physics/engines/native ffi.cc -O2)
target_include_directories(stepper SYSTEM PRIVATE "${MUJOCO}/include")
target_link_libraries(stepper PRIVATE ${MUJOCO_LIBRARY})
