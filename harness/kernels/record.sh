# shellcheck shell=bash disable=SC2154,SC2034
# Records $class with $reheat on $jdk into $directory, unless DIRECTORY has a recording.
directory=${DIRECTORY:-$(mktemp -d)}
[ -n "${DIRECTORY:-}" ] || trap 'rm -rf "$directory"' EXIT
if [ ! -f "$directory/times.txt" ]; then
    sources=$(dirname "$0")
    read -ra jvm_options <<<"${JVM_OPTIONS:--XX:+UseG1GC -Xms512m -Xmx512m -XX:+AlwaysPreTouch}"
    "$jdk/bin/javac" -d "$directory" -sourcepath "$sources" "$sources/$class.java"
    "$reheat" capture --heap -o "$directory/code.reheat" -- "$jdk/bin/java" "${jvm_options[@]}" \
        -XX:CompileCommand=quiet "-XX:CompileCommand=dontinline,$class::*" \
        -cp "$directory" "$class" "$directory" >&2
fi

# Sets `call` to the arguments of reheat for the method $1.
build_call() {
    call=("$directory/code.reheat" --method "$class::$1")
    for file in "$directory/$1".*.json; do call+=(--arg "@$file"); done
}
