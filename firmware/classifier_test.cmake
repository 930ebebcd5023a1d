# firmware/classifier_test.cmake: boots the classifier, and holds its command, surprise and digest against the host's.
set(request "Turn to the left.")
file(WRITE ${IMAGE}.in "${request}\n")
execute_process(COMMAND ${EMULATE} ${IMAGE} INPUT_FILE ${IMAGE}.in OUTPUT_VARIABLE serial ECHO_OUTPUT_VARIABLE
                COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${PROGRAM} run -m ${MODEL} -p "${request} Command:" --mode w8a8 -c ${CONTEXT} -t 1 --json
                        --choice " start" --choice " stop" --choice " left" --choice " right" --logprobs 0
                OUTPUT_VARIABLE host ERROR_QUIET COMMAND_ERROR_IS_FATAL ANY)
string(JSON digest GET "${host}" digest)
if(NOT serial MATCHES "command: (start|stop|left|right)\n.*digest: ${digest}")
  message(FATAL_ERROR "The host says ${host}")
endif()

set(micronats 0)
string(REGEX MATCHALL "\"logprob\": ?-[0-9]+\\.[0-9]+" logprobs "${host}")
foreach(logprob ${logprobs})
  string(REGEX MATCH "-([0-9]+)\\.(......)" found "${logprob}000000")
  math(EXPR micronats "${micronats} + ${CMAKE_MATCH_1} * 1000000 + 1${CMAKE_MATCH_2} - 1000000")
endforeach()
string(REGEX MATCH "of a nat: ([0-9]+)" found "${serial}")
math(EXPR difference "${micronats} - ${CMAKE_MATCH_1} * 1000")
if(NOT logprobs OR difference LESS -10 OR difference GREATER 1010)
  message(FATAL_ERROR "The host's surprise is ${micronats} millionths of a nat")
endif()
