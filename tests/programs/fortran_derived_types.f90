! Derived types: whole, by component, nested, in arrays, and through a mapper.
! test: flags -fopenmp-version=52
include "check.inc"
program derived_types
  use checks
  implicit none
  integer, parameter :: n = 500
  type particle
    real(8) :: position(3)
    integer :: id
  end type
  type field
    integer :: steps
    real(8), allocatable :: values(:)
  end type
  type model
    real(8) :: scale
    type(field) :: heat, flow
  end type
  type vector
    integer :: length
    integer, allocatable :: items(:)
  end type
  !$omp declare mapper(whole: vector :: v) map(tofrom: v%length, v%items)
  type(particle) :: one, swarm(n)
  type(model) :: m
  type(vector) :: list
  integer :: i

  one = particle([1, 2, 3], 4)
  !$omp target map(tofrom: one)
  one%position(3) = one%position(1) + one%id
  one%id = 9
  !$omp end target
  call check(all(one%position == [1, 2, 5]) .and. one%id == 9, 'a whole value')

  swarm = [(particle([i, 0, 0], -i), i=1, n)]
  !$omp target teams distribute parallel do map(tofrom: swarm)
  do i = 1, n
    swarm(i)%position(2) = swarm(i)%position(1) - swarm(i)%id
  end do
  call check(all(swarm%position(2) == [(2*i, i=1, n)]), 'an array of them')

  allocate (m%heat%values(n), m%flow%values(n))
  m%scale = 3
  m%heat%values = [(i, i=1, n)]
  m%flow%values = 0
  !$omp target teams distribute parallel do map(to: m%scale, m%heat%values) map(tofrom: m%flow%values)
  do i = 1, n
    m%flow%values(i) = m%scale*m%heat%values(i)
    m%heat%values(i) = 0
  end do
  call check(all(m%flow%values == [(3*i, i=1, n)]), 'nested allocatable components')
  call check(all(m%heat%values == [(i, i=1, n)]), 'a component that only goes to the device')

  !$omp target enter data map(to: m%flow%values)
  m%flow%values = -1
  !$omp target teams distribute parallel do map(tofrom: m%flow%values)
  do i = 1, n
    m%flow%values(i) = m%flow%values(i) + 1
  end do
  call check(all(m%flow%values == -1), 'a present component stays on the device')
  !$omp target exit data map(from: m%flow%values)
  call check(all(m%flow%values == [(3*i + 1, i=1, n)]), 'and comes back when it leaves')

  allocate (list%items(n))
  list%length = 0
  list%items = 5
  !$omp target map(mapper(whole), tofrom: list)
  list%length = size(list%items)
  list%items(n) = 6
  !$omp end target
  call check(list%length == n .and. sum(list%items) == 5*n + 1, 'a mapper')

  deallocate (m%heat%values, m%flow%values, list%items)
  call finish()
end program
