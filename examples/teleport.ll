; Teleports the value of ry(1) |0> from qubit 0 to qubit 2, and records it. It is 1 in 23% of the shots.
define i64 @main() #0 {
entry:
  call void @__quantum__qis__ry__body(double 1.0, ptr null)
  call void @entangle(ptr inttoptr (i64 1 to ptr), ptr inttoptr (i64 2 to ptr))
  call void @__quantum__qis__cnot__body(ptr null, ptr inttoptr (i64 1 to ptr))
  call void @__quantum__qis__h__body(ptr null)
  call void @__quantum__qis__mz__body(ptr inttoptr (i64 1 to ptr), ptr null)
  %flip = call i1 @__quantum__rt__read_result(ptr null)
  br i1 %flip, label %correct, label %done

correct:
  call void @__quantum__qis__x__body(ptr inttoptr (i64 2 to ptr))
  br label %done

done:
  call void @__quantum__qis__mz__body(ptr inttoptr (i64 2 to ptr), ptr null)
  call void @__quantum__rt__result_record_output(ptr null, ptr null)
  ret i64 0
}

define internal void @entangle(ptr %a, ptr %b) {
  call void @__quantum__qis__h__body(ptr %a)
  call void @__quantum__qis__cnot__body(ptr %a, ptr %b)
  ret void
}

declare void @__quantum__qis__h__body(ptr)
declare void @__quantum__qis__x__body(ptr)
declare void @__quantum__qis__ry__body(double, ptr)
declare void @__quantum__qis__cnot__body(ptr, ptr)
declare void @__quantum__qis__mz__body(ptr, ptr) #1
declare i1 @__quantum__rt__read_result(ptr)
declare void @__quantum__rt__result_record_output(ptr, ptr)

attributes #0 = { "entry_point" "qir_profiles"="adaptive_profile" "required_num_qubits"="3" "required_num_results"="1" }
attributes #1 = { "irreversible" }
