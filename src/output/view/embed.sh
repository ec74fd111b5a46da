#!/bin/sh
# Prints the C source of `assets` (assets.h) for the files that it is given.
set -eu
echo '#include "output/view/assets.h"'
echo 'const struct asset assets[] = {'
for file; do
	echo "{ \"${file##*/}\","
	od -An -v -to1 "$file" | sed 's/ /\\/g; s/.*/"&"/'
	echo '},'
done
echo '{ 0 } };'
