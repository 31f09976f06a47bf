! Reductions across teams, which on a GPU go through the launch environment's buffer.
include "check.inc"
program reductions
  use checks
  implicit none
  integer, parameter :: lengths(*) = [1, 33, 5000, 1000000]
  integer, allocatable :: a(:)
  integer :: i, n, round, least, most, bits
  integer(8) :: total
  real(8) :: halves
  complex(8) :: wave

  do round = 1, size(lengths)
    n = lengths(round)
    a = [(mod(7*i, 1009) - 300, i=1, n)]

    total = 11
    !$omp target teams distribute parallel do map(to: a) reduction(+:total)
    do i = 1, n
      total = total + a(i)
    end do
    call check(total == 11 + sum(int(a, 8)), 'a sum that starts from the original value')

    least = huge(least)
    most = -huge(most)
    halves = 0
    !$omp target teams distribute parallel do map(to: a) reduction(min:least) reduction(max:most) reduction(+:halves)
    do i = 1, n
      least = min(least, a(i))
      most = max(most, a(i))
      halves = halves + 0.5d0*a(i)
    end do
    call check(least == minval(a) .and. most == maxval(a) .and. 2*halves == total - 11, 'three at once')

    wave = 0
    !$omp target teams distribute parallel do map(to: a) reduction(+:wave)
    do i = 1, n
      wave = wave + cmplx(a(i), 1, 8)
    end do
    call check(wave == cmplx(total - 11, n, 8), 'a complex sum')

    bits = 0
    !$omp target parallel do map(to: a) map(tofrom: bits) reduction(ieor:bits)
    do i = 1, n
      bits = ieor(bits, a(i))
    end do
    call check(bits == iparity(a), 'within one team')
  end do
  call finish()
end program
