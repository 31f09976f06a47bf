! Allocatables, array sections, derived types and a reduction, from flang. Their descriptors are
! mapped with the data, and must describe the host's arrays again afterwards.
include "check.inc"
program fortran
  use checks
  implicit none
  integer, parameter :: n = 1000
  type field
    integer :: steps
    real(8), allocatable :: values(:)
  end type
  real(8), allocatable :: a(:), grid(:, :)
  type(field) :: f
  real(8) :: total
  integer :: i, j

  allocate (a(n), grid(0:9, -2:17), f%values(n))
  a = [(i, i=1, n)]
  total = 0
  !$omp target teams distribute parallel do map(tofrom: a) reduction(+:total)
  do i = 1, n
    a(i) = 2*a(i)
    total = total + a(i)
  end do
  call check(total == n*(n + 1) .and. a(n) == 2*n, 'an allocatable and a reduction')

  grid = -1
  !$omp target enter data map(alloc: grid)
  !$omp target teams distribute parallel do collapse(2)
  do j = -2, 17
    do i = 0, 9
      grid(i, j) = i + 100*j
    end do
  end do
  call check(all(grid == -1), 'a present array stays on the device')
  !$omp target update from(grid)
  call check(grid(0, -2) == -200 .and. grid(9, 17) == 1709, 'bounds that do not start at 1')
  !$omp target exit data map(delete: grid)

  !$omp target map(tofrom: a(11:20))
  do i = 11, 20
    a(i) = -1
  end do
  !$omp end target
  call check(count(a == -1) == 10 .and. a(11) == -1 .and. a(21) == 42, 'an array section')

  f%steps = 3
  f%values = 1
  !$omp target map(tofrom: f%steps, f%values)
  do i = 1, n
    f%values(i) = f%values(i) + f%steps
  end do
  f%steps = 4
  !$omp end target
  call check(f%steps == 4 .and. all(f%values == 4), 'an allocatable component')

  deallocate (a, grid, f%values)
  call finish()
end program
