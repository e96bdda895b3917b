# The steps of the double of hiprtc, in the folder $PROGRAM.
set -eu
cd "$PROGRAM"
case $STEP in
create) mkdir hip && touch entries options ;;
remove) rm -r "$PROGRAM" ;;
compile)
  exec 2>log
  mapfile -t options <options
  g++ -E -nostdinc -I. "${options[@]}" -include "$HERE/kernel_language.h" -x c++ source >expanded
  {
    sed 's/DOUBLE_GLOBAL//g' expanded
    grep 'define DOUBLE_EXPORT' -A2 "$HERE/kernel_language.h"
    tr '\n' ' ' <expanded | grep -oP 'extern "C"\s+DOUBLE_GLOBAL\s+void\s+\K\w+' |
      sed 's/.*/DOUBLE_EXPORT(&, &)/'
    awk '{ print "DOUBLE_EXPORT(lowered_" NR ", " $0 ")" }' entries
  } >whole.cpp
  g++ -std=c++20 -O1 -fno-strict-aliasing -fPIC -shared -fvisibility=hidden whole.cpp -o code
  ;;
esac
