! A dummy array's descriptor lives on the stack, so one address describes other data at each call.
include "check.inc"
module kernels
  implicit none
contains
  subroutine axpy(factor, x, y)
    real(8), intent(in) :: factor, x(:)
    real(8), intent(inout) :: y(:)
    integer :: i, n
    n = size(y)
    !$omp target teams distribute parallel do map(to: x) map(tofrom: y)
    do i = 1, n
      y(i) = y(i) + factor*x(i)
    end do
  end subroutine

  subroutine number(grid)
    integer, intent(out) :: grid(0:, -1:)
    integer :: i, j, last_i, last_j
    last_i = ubound(grid, 1)
    last_j = ubound(grid, 2)
    !$omp target teams distribute parallel do collapse(2) map(from: grid)
    do j = -1, last_j
      do i = 0, last_i
        grid(i, j) = i + 100*j
      end do
    end do
  end subroutine

  subroutine negate(n, v)
    integer, intent(in) :: n
    real(8), intent(inout) :: v(n)
    integer :: i
    !$omp target teams distribute parallel do map(tofrom: v)
    do i = 1, n
      v(i) = -v(i)
    end do
  end subroutine
end module

program assumed_shape
  use checks
  use kernels
  implicit none
  integer, parameter :: n = 3000
  real(8), allocatable :: x(:), y(:), z(:)
  integer :: grid(6, 9), i, j

  allocate (x(n), y(n), z(10))
  x = [(i, i=1, n)]
  y = 1
  z = 0
  call axpy(2d0, x, y)
  call axpy(3d0, x(11:20), z)
  call check(all(y == 1 + 2*x) .and. all(z == 3*x(11:20)), 'whole arrays, then a section')

  y = 0
  z = 0
  !$omp target data map(to: x) map(tofrom: y, z)
  do i = 1, 20
    call axpy(1d0, x, y)
    call axpy(2d0, x(101:110), z)
  end do
  call check(all(y == 0) .and. all(z == 0), "the caller's mapping keeps the data on the device")
  !$omp end target data
  call check(all(y == 20*x) .and. all(z == 40*x(101:110)), 'present arrays in turn')

  grid = 7
  call number(grid(:, 3:5))
  call check(all(grid(:, 3:5) == reshape([((i + 100*j, i=0, 5), j=-1, 1)], [6, 3])), "the dummy's own bounds")
  call check(all(grid(:, :2) == 7) .and. all(grid(:, 6:) == 7), 'the columns beside a section')

  call negate(100, x(901:1000))
  call check(count(x < 0) == 100 .and. x(901) == -901 .and. x(1000) == -1000, 'an explicit shape')

  deallocate (x, y, z)
  call finish()
end program
