# Routines on native numbers, for MoarVM to specialize. Prints what each returns: name, arguments, result.
use nqp;

sub rotr(int $n, int $b --> int) { $n +> $b +| $n +< (32 - $b) }
sub collatz(int $start --> int) {
    my int $n = $start;
    my int $steps = 0;
    while $n != 1 { $n = $n +& 1 ?? 3 * $n + 1 !! $n +> 1; $steps = $steps + 1 }
    $steps
}
sub quotient(int $a, int $b --> int) { nqp::div_i($a, $b) }
sub remainder(int $a, int $b --> int) { nqp::mod_i($a, $b) }
sub bits(int $a, int $b --> int) {
    nqp::bitxor_i(nqp::bitshiftl_i($a, $b), nqp::bitneg_i(nqp::bitshiftr_i(nqp::neg_i($a), $b)))
}
sub power(int $a, int $b --> int) { nqp::add_i(nqp::pow_i(nqp::abs_i($a), $b), nqp::cmp_i($a, $b)) }
sub wave(num $x, num $y --> num) {
    nqp::islt_n($x, $y)
        ?? nqp::mod_n(nqp::mul_n($x, 3e0), $y)
        !! nqp::div_n(nqp::floor_n($x), nqp::sqrt_n(nqp::abs_n($y)))
}
sub boxed(int $a, int $b) { nqp::box_i(nqp::mul_i($a, $b), Int) }

# Calls go through a variable, since Rakudo would otherwise inline them before MoarVM sees them.
sub record(&kernel, *@cases) {
    my @warm = @cases[0].list;
    if @warm == 1 { kernel(+@warm[0]) for ^3000 } else { kernel(+@warm[0], +@warm[1]) for ^3000 }
    say "{&kernel.name} {.list} {kernel(|.list)}" for @cases;
}

record($_, $(7, 2), $(-7, 2), $(7, -2), $(-7, -2), $(123456789, 67))
    for &quotient, &remainder, &bits, &power, &boxed;
record(&wave, $(-7.5e0, 2.25e0), $(7.5e0, -2.25e0), $(1.5e0, 4.75e0));
record(&collatz, $(27,));
record(&rotr, $(305419896, 7));
