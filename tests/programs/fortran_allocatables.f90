! One descriptor describes several allocations in turn, and pointers follow their targets.
include "check.inc"
program allocatables
  use checks
  implicit none
  integer, allocatable :: a(:), moved(:), never(:), scalar
  real(8), allocatable, target :: cube(:, :, :), left(:), right(:)
  real(8), pointer :: p(:)
  integer :: i, j, k, n, length
  logical :: there

  do n = 100, 40100, 20000
    allocate (a(-5:n))
    a = 7
    !$omp target teams distribute parallel do map(tofrom: a)
    do i = -5, n
      a(i) = a(i) + i + ubound(a, 1)
    end do
    call check(all(a == [(7 + i + n, i=-5, n)]), 'each allocation has its own bounds')
    deallocate (a)
  end do

  allocate (a(64))
  a = 1
  call move_alloc(a, moved)
  !$omp target map(tofrom: moved) map(from: length)
  length = size(moved)
  moved(64) = 2
  !$omp end target
  call check(length == 64 .and. sum(moved) == 65, 'an array that was moved')

  there = .true.
  !$omp target map(tofrom: never, there)
  there = allocated(never)
  !$omp end target
  call check(.not. (there .or. allocated(never)), 'an array that is not allocated')

  allocate (scalar)
  scalar = 20
  !$omp target map(to: scalar) map(from: length)
  length = scalar + 1
  !$omp end target
  call check(length == 21, 'an allocatable scalar')

  allocate (cube(8, 0:6, 5))
  cube = -1
  !$omp target data map(from: cube)
  !$omp target teams distribute parallel do collapse(3)
  do k = 1, 5
    do j = 0, 6
      do i = 1, 8
        cube(i, j, k) = i + 10*j + 100*k
      end do
    end do
  end do
  call check(all(cube == -1), 'the data comes back only at the end of its region')
  !$omp end target data
  call check(all(cube == reshape([(((i + 10*j + 100*k, i=1, 8), j=0, 6), k=1, 5)], [8, 7, 5])), 'three dimensions')

  allocate (left(300), right(500))
  left = 1
  right = 2
  p => left
  call triple()
  p => right
  call triple()
  call check(all(left == 3) .and. all(right == 6) .and. associated(p, right), 'a pointer with two targets in turn')

  deallocate (moved, scalar, cube, left, right)
  call finish()

contains

  subroutine triple()
    integer :: i, n
    n = size(p)
    !$omp target teams distribute parallel do map(tofrom: p)
    do i = 1, n
      p(i) = 3*p(i)
    end do
  end subroutine
end program
