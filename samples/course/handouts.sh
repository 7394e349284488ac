#!/bin/sh
# Makes each lesson's worksheet and key, and a page that steps through the worksheet's program.
#
#   sh handouts.sh [pdf|png|md|txt]
set -eu
cd "$(dirname "$0")"

stacklens=stacklens
format=${1:-pdf}
paper=a4                            # or letter
book='--grow down --boundary cfa'   # for CS:APP, --boundary csapp
# Some compilers add a canary unasked, which moves the variables that the answers speak of.
build=--cflags=-fno-stack-protector

# lesson FOLDER PROGRAM QUOTED COMMAND [OPTIONS]
# Both sheets are COMMAND's report on PROGRAM. The key also has the report of the command QUOTED, if there is one.
lesson() (
    folder=$1 program=$2 quoted=$3
    shift 3
    cd "$folder"
    set -- "$@" "$program" $build
    [ "$format" != pdf ] || set -- "$@" --paper $paper
    if [ "$quoted" ]; then
        # Exit status 1 means that it has found the program's fault.
        "$stacklens" "$quoted" "$program" $build --stack-size 8M -o quoted.txt >/dev/null || [ $? = 1 ]
    fi
    "$stacklens" "$@" --blank --preface questions.txt --preface "$program" -o "worksheet.$format"
    "$stacklens" "$@" --preface answers.txt ${quoted:+--preface quoted.txt} -o "key.$format"
    "$stacklens" html "$program" $build $book --stack-size 64K -o steps.html >/dev/null
    rm -f quoted.txt
    echo "$folder: worksheet.$format key.$format steps.html"
)

lesson 1-activations pick.c    tree  trace
lesson 2-call        square.c  ''    trace --detail instructions
lesson 3-pointers    boxes.c   ''    frames --at line:14 $book
lesson 4-lab         warm_up.s ''    trace --registers=rdi,rbx,rax,rsp --from line:7
lesson 5-overrun     door.c    ''    frames --at line:9 $book
lesson 6-overflow    digits.c  depth frames --at 'call:digits#3' $book
