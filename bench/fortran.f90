! Five of overhead.c's cases, as Fortran is usually written: with allocatable arrays.
!
!   fortran [CASE...]     prints "case microseconds_per_operation", the median of 7 rounds
!
! Every case checks the values it computed, and the exit status is 1 if one was wrong.
module cases
  use, intrinsic :: iso_fortran_env, only: error_unit
  use omp_lib, only: omp_get_wtime
  implicit none
contains
  subroutine check(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (holds) return
    write (error_unit, '(2a)') 'wrong result in ', what
    stop 1, quiet=.true.
  end subroutine

  function filled(n, first)
    integer, intent(in) :: n, first
    real(8) :: filled(n)
    integer :: i
    filled = [(first + mod(i, 1021), i=0, n - 1)]
  end function

  ! Each case runs `reps` operations and returns the seconds that they took.

  real(8) function empty(reps, n) result(took)
    integer, value :: reps, n
    real(8) :: start
    integer :: r
    start = omp_get_wtime()
    do r = 1, reps
      !$omp target
      !$omp end target
    end do
    took = omp_get_wtime() - start
  end function

  ! A loop over arrays that are on the device already.
  real(8) function resident(reps, n) result(took)
    integer, value :: reps, n
    real(8), allocatable :: a(:), b(:), c(:)
    real(8) :: start
    integer :: r, i
    a = filled(n, 0)
    b = filled(n, 1)
    c = filled(n, 2)
    !$omp target data map(tofrom: a) map(to: b, c)
    start = omp_get_wtime()
    do r = 1, reps
      !$omp target teams distribute parallel do
      do i = 1, n
        a(i) = a(i) + c(i) - b(i)
      end do
    end do
    took = omp_get_wtime() - start
    !$omp end target data
    call check(all(a == filled(n, reps)), 'resident')
  end function

  real(8) function scalar(reps, n) result(took)
    integer, value :: reps, n
    real(8) :: start
    integer :: r, x
    x = 0
    start = omp_get_wtime()
    do r = 1, reps
      !$omp target map(tofrom: x)
      x = x + 1
      !$omp end target
      x = x + 1
    end do
    took = omp_get_wtime() - start
    call check(x == 2*reps, 'scalar')
  end function

  real(8) function reduction(reps, n) result(took)
    integer, value :: reps, n
    real(8), allocatable :: a(:)
    real(8) :: start, total, want
    integer :: r, i
    a = filled(n, 0)
    want = sum(a)
    !$omp target data map(to: a)
    start = omp_get_wtime()
    do r = 1, reps
      total = r
      !$omp target teams distribute parallel do reduction(+:total)
      do i = 1, n
        total = total + a(i)
      end do
      call check(total == want + r, 'reduce')
    end do
    took = omp_get_wtime() - start
    !$omp end target data
  end function

  ! Two arrays in and one out on every region.
  real(8) function mapped(reps, n) result(took)
    integer, value :: reps, n
    real(8), allocatable :: a(:), b(:), c(:)
    real(8) :: start
    integer :: r, i, probe
    a = filled(n, 0)
    b = filled(n, 1)
    c = filled(n, 2)
    start = omp_get_wtime()
    do r = 1, reps
      probe = mod(r*7919, n) + 1
      a(probe) = a(probe) + 1
      !$omp target teams distribute parallel do map(to: a, b) map(from: c)
      do i = 1, n
        c(i) = a(i) + b(i)
      end do
      call check(c(probe) == a(probe) + b(probe), 'map')
    end do
    took = omp_get_wtime() - start
    call check(all(c == a + b), 'map')
  end function
end module

program fortran
  use, intrinsic :: iso_fortran_env, only: output_unit
  use cases
  implicit none
  integer, parameter :: rounds = 7
  logical :: on_host

  on_host = .false.
  !$omp target map(to: on_host)
  on_host = .true.
  !$omp end target
  if (on_host) then
    write (error_unit, '(a)') 'the region ran on the host: no device is in use'
    stop 2, quiet=.true.
  end if

  ! The kit lists cases by the pattern of these lines.
  call time("empty", empty, 2000, 0)
  call time("resident", resident, 2000, 4096)
  call time("scalar", scalar, 1000, 0)
  call time("reduce", reduction, 1000, 65536)
  call time("map_1k", mapped, 1000, 128)

contains

  logical function chosen(name)
    character(*), intent(in) :: name
    character(64) :: argument
    integer :: a
    chosen = command_argument_count() == 0
    do a = 1, command_argument_count()
      call get_command_argument(a, argument)
      chosen = chosen .or. argument == name
    end do
  end function

  subroutine time(name, run, reps, n)
    character(*), intent(in) :: name
    procedure(empty) :: run
    integer, intent(in) :: reps, n
    real(8) :: took(0:rounds)
    integer :: r
    if (.not. chosen(name)) return
    ! Round 0 warms up.
    do r = 0, rounds
      took(r) = run(reps, n)
    end do
    ! Without the quickest three, the quickest is the median.
    do r = 1, rounds/2
      took(minloc(took(1:), 1)) = huge(took)
    end do
    print '(a, f12.2)', name, minval(took(1:))/reps*1d6
    flush (output_unit)
  end subroutine
end program
