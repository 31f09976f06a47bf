! What the Fortran programs share: `check` stops at a failure, and `finish` ends the program.
module checks
  implicit none
contains
  subroutine check(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (holds) return
    print '(2a)', 'FAIL: ', what
    error stop
  end subroutine

  subroutine finish()
    logical :: shared
    shared = .false.
    !$omp target map(to: shared)
    shared = .true.
    !$omp end target
    call check(.not. shared, 'the region ran on a device, with memory of its own')
    print '(a)', 'ok'
  end subroutine
end module
