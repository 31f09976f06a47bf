! With these flags a kernel has no loop: each thread takes one iteration, so the launch must cover
! them all. The other devices have one thread.
! test: places gpu
! test: flags -fopenmp-assume-teams-oversubscription -fopenmp-assume-threads-oversubscription
include "check.inc"
program no_loop
  use checks
  implicit none
  ! The last is more than the usual limit on teams would cover.
  integer, parameter :: lengths(*) = [1, 31, 128, 129, 100003, 20000000]
  integer, allocatable :: a(:), grid(:, :)
  integer :: i, j, n, round

  do round = 1, size(lengths)
    n = lengths(round)
    allocate (a(n + 1), source=0)
    !$omp target teams distribute parallel do map(tofrom: a)
    do i = 1, n
      a(i) = a(i) + 1
    end do
    call check(all(a(:n) == 1) .and. a(n + 1) == 0, 'each iteration runs once')
    deallocate (a)
  end do

  allocate (a(5000), source=0)
  !$omp target teams distribute parallel do map(tofrom: a) thread_limit(48)
  do i = 1, 5000
    a(i) = a(i) + 1
  end do
  call check(all(a == 1), 'with a limit on threads')

  !$omp target teams distribute parallel do map(tofrom: a) num_teams(3)
  do i = 1, 5000
    a(i) = a(i) + 1
  end do
  call check(all(a == 2), 'too few teams keep the loop')

  allocate (grid(301, 77), source=0)
  !$omp target teams distribute parallel do collapse(2) map(tofrom: grid)
  do j = 1, 77
    do i = 1, 301
      grid(i, j) = grid(i, j) + i + 1000*j
    end do
  end do
  call check(all(grid == reshape([((i + 1000*j, i=1, 301), j=1, 77)], [301, 77])), 'two loops collapsed')
  call finish()
end program
