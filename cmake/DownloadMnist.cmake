# cmake -DOUTPUT_DIRECTORY=<path> -P DownloadMnist.cmake
#
# Downloads MNIST's four files, unless valid copies exist. The environment variable MNIST_URL
# replaces the mirrors.

set(mirrors https://ossci-datasets.s3.amazonaws.com/mnist
            https://storage.googleapis.com/cvdf-datasets/mnist)
if(NOT "$ENV{MNIST_URL}" STREQUAL "")
  string(REGEX REPLACE "/$" "" mirrors "$ENV{MNIST_URL}")
endif()

function(has_checksum path expected result)
  set(actual "")
  if(EXISTS ${path})
    file(SHA256 ${path} actual)
  endif()
  string(COMPARE EQUAL "${actual}" ${expected} is_equal)
  set(${result} ${is_equal} PARENT_SCOPE)
endfunction()

function(download_file name sha256)
  has_checksum(${OUTPUT_DIRECTORY}/${name} ${sha256} is_valid)
  if(is_valid)
    return()
  endif()
  foreach(mirror IN LISTS mirrors)
    message("Downloading ${mirror}/${name}")
    set(temp_path ${OUTPUT_DIRECTORY}/${name}.part)
    file(DOWNLOAD ${mirror}/${name} ${temp_path} STATUS status INACTIVITY_TIMEOUT 15 TIMEOUT 600 TLS_VERIFY ON)
    has_checksum(${temp_path} ${sha256} is_valid)
    if(is_valid)
      file(RENAME ${temp_path} ${OUTPUT_DIRECTORY}/${name})
      return()
    endif()
    file(REMOVE ${temp_path})
    list(GET status 1 reason)
    if(status MATCHES "^0;")
      set(reason "SHA-256 mismatch; expected ${sha256}")
    endif()
    message("  failed: ${reason}")
  endforeach()
  message(FATAL_ERROR "could not download ${name} from any mirror")
endfunction()

download_file(train-labels-idx1-ubyte.gz 3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c)
download_file(train-images-idx3-ubyte.gz 440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609)
download_file(t10k-labels-idx1-ubyte.gz f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6)
download_file(t10k-images-idx3-ubyte.gz 8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6)
