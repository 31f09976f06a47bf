! Module variables that have a copy in the device image, and procedures that use them there.
include "check.inc"
module state
  implicit none
  integer :: offset = 5
  real(8) :: table(4) = [1, 2, 3, 4]
  real(8), allocatable :: work(:)
  integer :: linked(100)
  !$omp declare target(offset, table, work)
  !$omp declare target link(linked)
  integer, allocatable :: plain(:)
contains
  real(8) function lookup(i)
    !$omp declare target
    integer, value :: i
    lookup = table(mod(i, 4) + 1) + offset
  end function

  subroutine advance()
    !$omp declare target
    offset = offset + 1
  end subroutine
end module

program module_variables
  use checks
  use state
  implicit none
  integer, parameter :: n = 200
  real(8) :: found(n)
  integer :: i

  offset = 50
  call look_up_all()
  call check(all(found == [(mod(i, 4) + 6, i=1, n)]), 'the device starts with the initial values')

  table = 10*table
  !$omp target update to(offset, table)
  call look_up_all()
  call check(all(found == [(10*mod(i, 4) + 60, i=1, n)]), 'an update to the device')

  !$omp target
  call advance()
  !$omp end target
  call check(offset == 50, 'the host has a copy of its own')
  !$omp target update from(offset)
  call check(offset == 51, 'an update from the device')

  allocate (work(n))
  work = 2
  !$omp target enter data map(always, to: work)
  !$omp target teams distribute parallel do
  do i = 1, n
    work(i) = work(i)*i
  end do
  !$omp target exit data map(always, from: work)
  call check(all(work == [(2*i, i=1, n)]), 'an allocatable whose descriptor is in the image')

  linked = 1
  !$omp target teams distribute parallel do map(tofrom: linked)
  do i = 1, 100
    linked(i) = linked(i) + i
  end do
  call check(all(linked == [(1 + i, i=1, 100)]), 'a linked array')

  allocate (plain(n))
  !$omp target teams distribute parallel do map(from: plain)
  do i = 1, n
    plain(i) = -i
  end do
  call check(all(plain == [(-i, i=1, n)]), 'one that the image does not hold')

  deallocate (work, plain)
  call finish()

contains

  subroutine look_up_all()
    integer :: i
    !$omp target teams distribute parallel do map(from: found)
    do i = 1, n
      found(i) = lookup(i)
    end do
  end subroutine
end program
