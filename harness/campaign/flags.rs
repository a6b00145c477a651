//! The JVM options of a batch.

/// Tests are compiled early and in the foreground, so a run is short and repeatable.
const COMMON_FLAGS: &str = "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions \
    -Xmx256m -Xbatch -XX:CompileThreshold=100 -XX:-CreateCoredumpOnCrash -XX:-UsePerfData \
    -XX:CompileCommand=quiet -XX:CompileCommand=compileonly,T*::test \
    -XX:CompileCommand=compileonly,Test::next* -XX:CompileCommand=dontinline,Test::consume";

/// Each row gives at most one of its options, each with its probability in percent. A JDK ignores
/// those that it lacks.
const FLAG_CHOICES: &[&[(u32, &str)]] = &[
    &[(94, "-XX:-TieredCompilation"), (6, "-XX:TieredStopAtLevel=1")],
    &[(85, "-XX:-UseOnStackReplacement")],
    &[(60, "-XX:+UseG1GC"), (25, "-XX:+UseSerialGC"), (15, "-XX:+UseParallelGC")],
    &[(10, "-XX:-UseCompressedOops")],
    &[(40, "-XX:+StressIGVN")],
    &[(40, "-XX:+StressCCP")],
    &[(50, "-XX:+StressGCM")],
    &[(50, "-XX:+StressLCM")],
    &[(30, "-XX:+StressMacroExpansion")],
    &[(20, "-XX:+StressIncrementalInlining")],
    &[(20, "-XX:+StressLoopPeeling")],
    &[(10, "-XX:+StressUnstableIfTraps"), (20, "-XX:PerMethodTrapLimit=0")],
    &[(8, "-XX:LoopMaxUnroll=0"), (8, "-XX:LoopUnrollLimit=0"), (25, "-XX:LoopUnrollLimit=250")],
    &[(30, "-XX:+OptimizeFill")],
    &[(8, "-XX:UseAVX=0"), (8, "-XX:UseAVX=1"), (30, "-XX:UseAVX=2")],
    &[(10, "-XX:MaxVectorSize=16"), (5, "-XX:MaxVectorSize=8")],
    &[(10, "-XX:+AlignVector")],
    &[(15, "-XX:+UseCMoveUnconditionally -XX:+UseVectorCmov")],
];

pub fn choose_flags(seed: u64) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut flags = format!("{COMMON_FLAGS} -XX:StressSeed={}", random.u32(..1 << 30));
    for row in FLAG_CHOICES {
        let (threshold, mut total) = (random.u32(..100), 0);
        let choice = row.iter().find(|(percentage, _)| {
            total += percentage;
            total > threshold
        });
        flags.extend(choice.into_iter().flat_map(|(_, flag)| [" ", flag]));
    }
    flags.split(' ').map(str::to_owned).collect()
}
